"""A service's place in its pipeline: what an engine needs to write its multi-node flags."""

from hostctl.agent.frozen import frozen
from hostctl.inventory.model.fleet import Fleet, Service


@frozen
class Rank:
    service: Service
    number: int
    address: str
    """Where the other ranks reach it."""
    port: int | None
    interface: str | None

    def endpoint(self, default_port: int) -> str:
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"{host}:{self.port or default_port}"


@frozen
class Ranks:
    own: Rank
    members: tuple[Rank, ...]
    """Every rank in order, its own among them."""

    @property
    def head(self) -> Rank:
        return self.members[0]

    @property
    def workers(self) -> tuple[Rank, ...]:
        return self.members[1:]


def is_worker(service: Service) -> bool:
    return service.pipeline is not None and service.pipeline.rank > 0


def ranks_of(fleet: Fleet, service: Service) -> Ranks | None:
    """Return the service's rank and those of its pipeline, or None if it is in none."""
    if service.pipeline is None:
        return None
    return Ranks(_rank(fleet, service), tuple(_rank(fleet, member) for member in fleet.members(service)))


def _rank(fleet: Fleet, service: Service) -> Rank:
    pipeline = service.pipeline
    assert pipeline is not None
    address = pipeline.address or fleet.hosts[service.host].connection.address
    return Rank(service, pipeline.rank, address, pipeline.port, pipeline.interface)
