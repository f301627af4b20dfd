from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.gateway.names import all_names, best_replica, replicas_named
from hostctl.agent.messages.routes import Offer

NAMES = st.sampled_from("abc")
OFFER = st.builds(
    Offer,
    host=st.sampled_from("xyz"),
    name=NAMES,
    aliases=st.tuples(NAMES),
    served_name=NAMES,
    model=st.sampled_from("mn"),
    is_loaded=st.booleans(),
    requests=st.integers(0, 3),
)
OFFERS = st.lists(OFFER, min_size=1, max_size=4, unique_by=lambda offer: offer.label)


def test_a_name_beats_an_alias_which_beats_a_served_name():
    offers = [Offer(host="x", name="1", served_name="a"), Offer(host="x", name="2", aliases=("a",))]
    offers.append(Offer(host="y", name="a"))

    assert [replicas_named("a", offers[:count]) for count in (1, 2, 3)] == [[offer] for offer in offers]


@given(OFFERS)
def test_each_listed_name_means_one_model_and_the_same_at_every_gateway(offers):
    for name in all_names(offers):
        replicas = replicas_named(name, offers)
        assert len({replica.model for replica in replicas}) == 1
        assert replicas == replicas_named(name, offers[::-1])
    for offer in offers:
        assert replicas_named(offer.label, offers) == [offer]


@given(OFFERS, st.sets(st.sampled_from("yz")))
def test_the_least_busy_loaded_replica_on_a_living_host_is_chosen(offers, down):
    chosen = best_replica(offers, "x", down)

    living = [offer for offer in offers if offer.host not in down]
    loaded = [offer for offer in living if offer.is_loaded]
    assert chosen in (loaded or living or offers)
    assert all(chosen.requests <= offer.requests for offer in loaded)
