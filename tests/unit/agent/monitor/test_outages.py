from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.monitor.outages import Condition, follow_outage, is_announced

UP, DOWN, HUNG, STOPPED = Condition.UP, Condition.DOWN, Condition.HUNG, Condition.STOPPED
LOADING, KEPT_OFF = Condition.UNSETTLED, Condition.KEPT_OFF


def messages(conditions):
    """Return each message with its time, for rounds that are 15 s apart."""
    sent = []
    outage = None
    for index, condition in enumerate(conditions):
        after = follow_outage(outage, condition, index * 15)
        if is_announced(after) != is_announced(outage):
            sent.append(("down" if is_announced(after) else "recovered", index * 15))
        outage = after
    return sent


def kinds(conditions):
    return [kind for kind, _ in messages(conditions)]


def test_down_is_sent_after_30_s_or_at_a_hang_and_recovered_after_a_minute():
    assert messages([DOWN] * 4 + [UP] * 9) == [("down", 30), ("recovered", 120)]
    assert messages([HUNG, LOADING] + [UP] * 9) == [("down", 0), ("recovered", 90)]
    assert messages([DOWN, DOWN] + [UP] * 9) == []


def test_a_long_load_is_an_outage_only_after_a_failure():
    assert kinds([LOADING] * 99) == kinds([STOPPED] + [LOADING] * 99) == []
    assert kinds([Condition.RETURNING] + [LOADING] * 3) == ["down"]


@given(st.lists(st.sampled_from([UP, LOADING, STOPPED, KEPT_OFF]), max_size=60))
def test_nothing_is_sent_without_a_failure(conditions):
    assert messages(conditions) == []


@given(st.lists(st.sampled_from(Condition), max_size=60))
def test_whatever_happened_the_last_word_on_a_steady_service_is_recovered(conditions):
    sent = kinds(conditions + [UP] * 100)
    assert sent == ["down", "recovered"] * (len(sent) // 2)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 4)), max_size=20))
def test_an_outage_that_flaps_is_one(spells):
    flapping = [condition for up, down in spells for condition in [UP] * up + [DOWN] * down]
    assert kinds([DOWN] * 3 + flapping + [UP] * 100) == ["down", "recovered"]


@given(st.integers(5, 55))
def test_slow_flapping_is_learned_from_its_first_relapse(rounds_up):
    assert kinds(([DOWN] * 3 + [UP] * rounds_up) * 10 + [UP] * 100) == ["down", "recovered"] * 2
