from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.gateway.turns import Demand, must_give_way, next_to_wake

NAMES = st.sampled_from("abcd")
DEMAND = st.builds(
    Demand, service=NAMES, since=st.integers(0, 90), is_loaded=st.booleans(), blocked_by=st.tuples(NAMES)
)
DEMANDS = st.lists(DEMAND, min_size=1, unique_by=lambda demand: demand.service)


def test_new_requests_queue_behind_a_model_that_has_waited_for_30_s():
    demands = [Demand(service="b", since=100, is_loaded=False, blocked_by=("a",), may_ask=False)]

    assert [must_give_way("a", arrived, demands) for arrived in (90, 129.9, 130)] == [False, False, True]
    assert not must_give_way("c", 130, demands)


def test_a_model_that_cannot_get_room_yet_holds_up_no_other_card():
    blocked = Demand(service="b", since=0, is_loaded=False, blocked_by=("a",), may_ask=False)

    assert next_to_wake([blocked, Demand(service="c", since=60, is_loaded=False)]) == "c"
    assert next_to_wake([blocked, Demand(service="a", since=60, is_loaded=False)]) is None


@given(DEMANDS)
def test_loaded_models_go_first_and_then_the_oldest_so_that_someone_always_moves(demands):
    served = [each for each in demands if each.is_loaded and not must_give_way(each.service, each.since, demands)]
    woken = [each for each in demands if each.service == next_to_wake(demands)]

    assert bool(served) != bool(woken)
    assert all(each.since == min(demand.since for demand in demands) for each in woken)
