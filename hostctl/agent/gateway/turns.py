"""Whose turn it is, when models must share a card. It does no I/O."""

from collections.abc import Sequence

from hostctl.agent.frozen import frozen

# Once a model has waited this long, new requests for the services in its way queue behind it.
LONGEST_TURN_S = 30.0


@frozen(kw_only=True)
class Demand:
    """The requests that wait for one service."""

    service: str
    since: float
    """When the oldest of them came."""
    is_loaded: bool
    blocked_by: tuple[str, ...] = ()
    """The services that were answering, and in its way, at any time that it asked for room."""
    may_ask: bool = True
    """Whether asking for room now could give another answer."""


def must_give_way(service: str, arrived: float, demands: Sequence[Demand]) -> bool:
    """Whether a request must wait for another model, which its service has kept waiting for too long."""
    return any(
        not demand.is_loaded and service in demand.blocked_by and arrived >= demand.since + LONGEST_TURN_S
        for demand in demands
    )


def next_to_wake(demands: Sequence[Demand]) -> str | None:
    """Return the service that has waited longest, of those that can be asked for. Loaded ones are served first."""
    in_turn = [demand for demand in demands if not must_give_way(demand.service, demand.since, demands)]
    if any(demand.is_loaded for demand in in_turn):
        return None
    ready = [demand for demand in in_turn if demand.may_ask]
    if not ready:
        return None
    return min(ready, key=lambda demand: demand.since).service
