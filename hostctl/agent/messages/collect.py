"""What the wiki collects from a host: its events, and the facts about it that seldom change."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.events import START_OF_LOG
from hostctl.agent.messages.service import GpuSpec


@frozen
class CardFacts:
    name: str | None = None
    """As the inventory calls it. It is None for a card that the inventory leaves out."""
    model: str | None = None
    pci: str | None = None
    memory: str | None = None
    driver: str | None = None
    holders: tuple[str, ...] = ()
    """Units and containers. Loose processes come and go, and are left out."""


@frozen
class Volume:
    mount: str
    filesystem: str
    size: str


@frozen
class Hardware:
    """A host's description. It holds no figure that changes at every look."""

    system: str | None
    cpu: str | None
    memory: str | None
    gpus: tuple[CardFacts, ...] | None
    """It is None if a driver could not be read."""
    storage: tuple[Volume, ...]

    @property
    def cards(self) -> tuple[CardFacts, ...]:
        return self.gpus or ()


@frozen
class LogCursor:
    """An event in a host's log. The id shows whether the log has been replaced since."""

    offset: int
    """Where its line begins."""
    event_id: str


@frozen(kw_only=True)
class CollectRequest:
    after: LogCursor | None
    """The last event that the controller has, if it knows."""
    gpus: tuple[GpuSpec, ...]
    paths: tuple[str, ...]
    """The places where models are kept."""


@frozen(kw_only=True)
class CollectReply:
    """One piece of a host's log."""

    lines: tuple[str, ...] = ()
    """Events as the host stores them, so that a field which only a newer hostctl knows is kept."""
    follows: str = START_OF_LOG
    """The id of the event before the first of these."""
    cursor: LogCursor | None = None
    """What to ask with next time."""
    is_last: bool = True
    hardware: Hardware | None = None
    """It comes with the last piece."""


COLLECT = Call("collect", "reports.host_facts", CollectRequest, CollectReply)
