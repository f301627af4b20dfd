import pytest

from hostctl.agent.services.load_monitor import about_to_freeze
from hostctl.agent.services.readiness import timed_out


@pytest.mark.parametrize(
    ("earlier", "now", "aborts"),
    [
        (5400, 1900, True),
        (20000, 5000, True),
        (90000, 14000, False),
        (60000, 56500, False),
        (9000, 8900, False),
        (1500, 1500, False),
    ],
)
def test_a_load_is_aborted_only_as_unified_memory_runs_out(earlier, now, aborts):
    assert about_to_freeze(earlier, now, 1.0) == aborts


def test_slow_and_stalled_are_told_apart():
    assert timed_out(900, 2, "503").summary.startswith("it is slow")
    assert timed_out(900, 300, "503").summary.startswith("it stalled")
