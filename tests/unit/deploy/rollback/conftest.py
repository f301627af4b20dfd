import pytest

from tests.unit.deploy.rollback.owner import Owner


@pytest.fixture
def owner(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Owner()
