from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl.agent.services.room_plan import Neighbour, choose_leaving

BY_GPU = st.dictionaries(st.sampled_from(["a", "b"]), st.integers(1, 12))
MISSING = st.dictionaries(st.sampled_from(["a", "b"]), st.integers(-3, 20))


def is_enough(neighbours, missing):
    return all(sum(each.frees_mib.get(gpu, 0) for each in neighbours) >= mib for gpu, mib in missing.items())


@settings(max_examples=150, derandomize=True, deadline=None)
@given(MISSING, st.lists(BY_GPU, max_size=6), st.sets(st.sampled_from("012345")))
def test_only_idle_neighbours_stop_the_oldest_first_and_none_for_nothing(missing, holdings, answering):
    neighbours = [Neighbour(str(age), frees) for age, frees in enumerate(holdings)]
    idle = [each for each in neighbours if each.name not in answering]

    names = choose_leaving(missing, neighbours, answering)

    assert (names is not None) == is_enough(idle, missing)
    if names is None:
        return
    chosen = [each for each in idle if each.name in names]
    assert [each.name for each in chosen] == names
    assert is_enough(chosen, missing)
    for spared in chosen:
        assert not is_enough([each for each in chosen if each is not spared], missing)
    if chosen:
        assert not is_enough(idle[: idle.index(chosen[-1])], missing)


def test_a_small_old_neighbour_is_spared_when_a_large_one_has_to_go_anyway():
    neighbours = [Neighbour("embed", {"a": 1}), Neighbour("chat", {"a": 18}), Neighbour("recent", {"a": 4})]
    assert choose_leaving({"a": 10}, neighbours, ()) == ["chat"]
    assert choose_leaving({"a": 5}, neighbours, {"chat"}) == ["embed", "recent"]
