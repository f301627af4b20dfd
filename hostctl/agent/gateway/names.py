"""Which services a name means, and which of them takes a request. It does no I/O."""

from collections.abc import Collection, Sequence

from hostctl.agent.messages.routes import Offer


def replicas_named(name: str, offers: Sequence[Offer]) -> list[Offer]:
    """Return the services that a name means. HOST/NAME beats a service's name, that an alias, and that a served name.

    If the name stands for different models, every gateway picks the same: that of the first service by host and name.
    """
    matches = (
        [offer for offer in offers if offer.label == name]
        or [offer for offer in offers if offer.name == name]
        or [offer for offer in offers if name in offer.aliases]
        or [offer for offer in offers if offer.served_name == name]
    )
    matches.sort(key=lambda offer: offer.label)
    return [offer for offer in matches if offer.model == matches[0].model]


def best_replica(replicas: Sequence[Offer], own_host: str, hosts_down: Collection[str]) -> Offer:
    """Return the least busy replica that is loaded. If none is, return one that is being waited for already."""

    def rank(offer: Offer) -> tuple[bool, bool, int, bool]:
        load = offer.requests if offer.is_loaded else -offer.requests
        return offer.host in hosts_down, not offer.is_loaded, load, offer.host != own_host

    return min(replicas, key=rank)


def all_names(offers: Sequence[Offer]) -> list[str]:
    names = set()
    for offer in offers:
        names.update([offer.name, *offer.aliases])
        if offer.served_name:
            names.add(offer.served_name)
    return sorted(names)
