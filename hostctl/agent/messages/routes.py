"""What root tells the gateway about its host's services, and what gateways tell each other."""

from dataclasses import field

from hostctl.agent.frozen import frozen


@frozen(kw_only=True)
class Route:
    """An enabled service of this host that has a port."""

    name: str
    aliases: tuple[str, ...] = ()
    served_name: str | None = None
    """The name that its engine expects. Where it is None, the engine is asked."""
    model: str | None = None
    address: str
    port: int
    tls: bool = False
    prefix: str = ""
    """What its engine expects before every path."""
    api_key: str | None = field(default=None, repr=False)
    gpus: tuple[str, ...] = ()
    is_own: bool = False
    """hostctl wrote its unit, so each start is proved."""
    on_demand: bool = False
    idle_timeout: float | None = None
    paused: bool = False
    """A change is stopping or starting it, so new requests wait."""
    kept_off: str | None = None
    """Says which trial has its place, if one has."""


@frozen
class RouteTable:
    routes: tuple[Route, ...] = ()


@frozen(kw_only=True)
class Offer:
    """A service as any gateway of the fleet knows it."""

    host: str
    name: str
    aliases: tuple[str, ...] = ()
    served_name: str | None = None
    model: str | None = None
    """Services with one name and one model are replicas."""
    is_loaded: bool = False
    requests: int = 0
    """How many it is answering or has waiting."""

    @property
    def label(self) -> str:
        return f"{self.host}/{self.name}"


@frozen
class OfferList:
    offers: tuple[Offer, ...] = ()
