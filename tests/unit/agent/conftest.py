import pytest

from hostctl.agent.state import disks
from tests.unit.agent.fake_host import FakeHost


@pytest.fixture
def fake_host(tmp_path, monkeypatch):
    monkeypatch.setattr(disks, "SPARE_BYTES", 4096)  # Writing and copying its 8 MiB would be most of the work.
    return FakeHost(tmp_path, monkeypatch)
