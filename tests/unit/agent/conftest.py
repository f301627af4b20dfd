import pytest

from tests.unit.agent.fake_host import FakeHost


@pytest.fixture
def fake_host(tmp_path, monkeypatch):
    return FakeHost(tmp_path, monkeypatch)
