import pytest


@pytest.fixture
def host(fake_host):
    return fake_host
