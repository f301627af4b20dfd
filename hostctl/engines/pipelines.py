"""A service's place in its pipeline: what an engine needs to write its multi-node flags."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass

from hostctl.inventory.model.fleet import Fleet, Service


@dataclass(frozen=True)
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

    def ip_variable(self, name: str) -> dict[str, str]:
        """Such a variable takes no host name. Without it an engine goes by the default route."""
        try:
            return {name: str(ipaddress.ip_address(self.address))}
        except ValueError:
            return {}

    def interface_variables(self) -> dict[str, str]:
        return dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), self.interface) if self.interface else {}


@dataclass(frozen=True)
class Ranks:
    own: Rank
    members: tuple[Rank, ...]

    @property
    def head(self) -> Rank:
        return self.members[0]


def is_worker(service: Service) -> bool:
    return service.pipeline is not None and service.pipeline.rank > 0


def ranks_of(fleet: Fleet, service: Service) -> Ranks | None:
    if service.pipeline is None:
        return None
    return Ranks(_rank(fleet, service), tuple(_rank(fleet, member) for member in fleet.members(service)))


def pipeline_faults(fleet: Fleet, service: Service) -> Iterator[tuple[str, str]]:
    """What keeps the flags from being written."""
    if service.pipeline is None or (ranks := ranks_of(fleet, service)) is None:
        return
    name, others = service.pipeline.name, [rank for rank in ranks.members if rank.service.label != service.label]
    if not others:
        yield "pipeline", f"no other service is in the pipeline {name}; add its other ranks, or remove this key"
    elif twin := next((rank for rank in others if rank.number == ranks.own.number), None):
        yield "pipeline", f"{twin.service.label} is also rank {twin.number} of {name}; number them 0, 1 and so on"
    elif ranks.own.number >= len(ranks.members):
        yield "pipeline", f"{name} has {len(ranks.members)} members; number them from 0, the head, with no gap"
    head = ranks.head.service
    if head.runtime and service.runtime and head.runtime.engine != service.runtime.engine:
        yield "runtime", f"is {service.runtime.engine}, and the head of {name} is {head.runtime.engine}; use one engine"
    if service.container and service.container.network not in (None, "host"):
        yield "container", "the ranks of a pipeline need the host's network; remove network"


def _rank(fleet: Fleet, service: Service) -> Rank:
    pipeline = service.pipeline
    assert pipeline is not None
    address = pipeline.address or fleet.hosts[service.host].connection.address
    return Rank(service, pipeline.rank, address, pipeline.port, pipeline.interface)
