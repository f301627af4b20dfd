from itertools import islice

import pytest

from tests.soak.fleet import HOSTS
from tests.soak.schedule import CHANGES, FAULTS, KINDS, is_over, schedule

ONE_PASS = len(KINDS) + len(FAULTS)
# What an episode takes besides its steps' own time, on an idle machine and with room to spare.
OVERHEAD_S = 30


def episodes(seed, count=ONE_PASS, kinds=KINDS):
    return list(islice(schedule(seed, kinds), count))


def test_the_seed_decides_everything():
    assert episodes(1) == episodes(1)
    assert episodes(1) != episodes(2)


def test_twenty_minutes_have_every_kind_and_every_fault_across_a_change():
    for seed in range(30):
        first_pass = episodes(seed)
        pairs = [{step.kind for step in episode.steps} for episode in first_pass if episode.second]

        assert {step.kind for episode in first_pass for step in episode.steps} == set(KINDS)
        assert {kind for pair in pairs if pair & set(CHANGES) for kind in pair} >= set(FAULTS)
        assert sum(OVERHEAD_S + sum(step.seconds for step in each.steps) for each in first_pass) < 20 * 60


def test_one_gateway_is_never_ended():
    for seed in range(10):
        ended = {step.host for episode in episodes(seed, 100) for step in episode.steps if step.ends_gateway}

        assert len(ended) == len(HOSTS) - 1


def test_kinds_can_be_left_out():
    assert {step.kind for each in episodes(1, kinds=("hang", "switch")) for step in each.steps} == {"hang", "switch"}


@pytest.mark.parametrize(
    ("minutes", "elapsed_s", "kinds_left", "expected"),
    [(20, 1199, set(), False), (20, 1200, set(), True), (20, 5000, {"hang"}, False), (2, 120, {"hang"}, True)],
)
def test_a_full_run_on_a_slow_machine_still_meets_every_kind(minutes, elapsed_s, kinds_left, expected):
    assert is_over(minutes, elapsed_s, kinds_left) is expected
