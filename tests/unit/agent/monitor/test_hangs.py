from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.monitor.hangs import Sample, follow_vitals, lost_peer, why_hung
from hostctl.agent.state.watches import Vitals

SILENT = "/health gives no answer"
WATCHDOGS = st.integers(1, 600)


def restarted_at(sample_at, watchdog=120, until=7200):
    """Return when the service is first taken as hung, or None. `sample_at` gives the sample for a time."""
    vitals = Vitals()
    for now in range(0, until, 15):
        if why_hung(vitals, sample_at(now), now, watchdog):
            return now
        vitals = follow_vitals(vitals, sample_at(now), now)
    return None


@given(WATCHDOGS, st.booleans())
def test_a_frozen_engine_is_restarted_after_its_watchdog(watchdog, has_requests):
    frozen = Sample(problem=SILENT, has_requests=has_requests, progress="5 bytes", cpu_s=7)
    assert watchdog <= restarted_at(lambda now: frozen, watchdog) < watchdog + 15


def test_so_is_one_that_spins_with_no_request():
    assert restarted_at(lambda now: Sample(problem=SILENT, cpu_s=now)) == 120


def test_requests_that_stand_still_behind_a_good_health_check_get_much_longer():
    assert restarted_at(lambda now: Sample(has_requests=True, progress="[7]", cpu_s=0)) == 1200
    assert restarted_at(lambda now: Sample(has_requests=True, cpu_s=now)) == 1800


def test_metrics_that_are_only_sometimes_read_are_no_progress():
    assert restarted_at(lambda now: Sample(has_requests=True, progress="[7]" if now % 30 else None)) == 1200


@given(st.integers(16, 600), st.sampled_from([None, SILENT]))
def test_ten_minute_prompts_and_a_full_queue_are_never_a_hang(watchdog, problem):
    def busy(now):
        return Sample(problem=problem, has_requests=True, progress=str(now // 600), cpu_s=now / 2)

    assert restarted_at(busy, watchdog, until=2400) is None


def test_an_answer_now_and_then_resets_the_watchdog():
    assert restarted_at(lambda now: Sample(problem=SILENT if now % 120 else None)) is None


def test_a_rank_is_lost_once_every_connection_that_it_joined_with_has_gone():
    joined = ["10.0.0.2 29501-1", "10.0.0.2 29501-2", "10.0.0.3 29501-3"]
    assert lost_peer(joined, joined[1:], []) is None
    assert lost_peer(joined, [*joined[:2], "10.0.0.3 29501-4"], []) == "10.0.0.3"
    assert lost_peer([], [], []) is None
    assert lost_peer([], [], ["10.0.0.1 5-29501"]) == "10.0.0.1"
