import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    """No message is broken into lines, so a test can look for a phrase. Tests of the layout set their own width."""
    monkeypatch.setenv("COLUMNS", "1000")
