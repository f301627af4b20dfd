"""What the wiki collects from a host: its events, and the facts about it that seldom change."""

from dataclasses import dataclass

from hostctl.agent.messages.call import Call
from hostctl.agent.messages.service import GpuSpec


@dataclass(frozen=True)
class CardFacts:
    name: str | None = None
    """As the inventory calls it. It is None for a card that the inventory leaves out."""
    model: str | None = None
    pci: str | None = None
    memory: str | None = None
    driver: str | None = None
    holders: tuple[str, ...] = ()
    """Units and containers. Loose processes come and go, and are left out."""


@dataclass(frozen=True)
class Volume:
    mount: str
    filesystem: str
    size: str


@dataclass(frozen=True)
class Hardware:
    """A host's description. It holds no figure that changes at every look."""

    system: str | None
    cpu: str | None
    memory: str | None
    gpus: tuple[CardFacts, ...] | None
    """It is None if a driver could not be read."""
    storage: tuple[Volume, ...]


@dataclass(frozen=True, kw_only=True)
class CollectRequest:
    gpus: tuple[GpuSpec, ...]
    paths: tuple[str, ...]
    """The places where models are kept."""


@dataclass(frozen=True, kw_only=True)
class CollectReply:
    lines: tuple[str, ...]
    """Events as the host stores them, so that a field which only a newer hostctl knows is kept."""
    hardware: Hardware


COLLECT = Call("collect", "reports.host_facts", CollectRequest, CollectReply)
