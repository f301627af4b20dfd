from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.monitor.backoff import LONGEST_DELAY_S, LastTry, retry_delay
from hostctl.agent.state.monitor_units import ROUND_S

RETRIES = st.integers(0, 10**6)
OUTAGES = st.floats(0, 1e8)
LOADS = st.floats(0, 7200)


def delay(retries, outage_s, load_s=0, is_waiting=False, endangered_memory=False):
    return retry_delay(
        LastTry(load_s, is_waiting, endangered_memory), outage_s, retries=retries, costly_retries=retries
    )


@given(RETRIES, st.floats(0, 600), st.floats(0, 60))
def test_after_a_short_fault_it_starts_within_two_minutes(retries, outage_s, load_s):
    assert delay(retries, outage_s, load_s) + 2 * ROUND_S <= 120


@given(RETRIES, OUTAGES)
def test_so_does_one_that_only_waits_however_long_it_has(retries, outage_s):
    assert delay(retries, outage_s, is_waiting=True) + 2 * ROUND_S <= 120


@given(RETRIES, OUTAGES, st.floats(0, 1e4), LOADS, st.booleans(), st.booleans())
def test_the_delay_never_shrinks_and_retries_never_end(retries, outage_s, later, load_s, is_waiting, endangered):
    rest = (load_s, is_waiting, endangered)
    assert delay(retries, outage_s, *rest) <= delay(retries + 1, outage_s + later, *rest) <= LONGEST_DELAY_S


@given(RETRIES, OUTAGES, st.floats(61, 7200), st.booleans())
def test_a_long_load_takes_at_most_half_of_the_time(retries, outage_s, load_s, is_waiting):
    assert delay(retries, outage_s, load_s, is_waiting) >= load_s


@given(RETRIES, OUTAGES, LOADS)
def test_a_load_that_endangered_unified_memory_waits_ten_minutes(retries, outage_s, load_s):
    assert delay(retries, outage_s, load_s, endangered_memory=True) >= 600
