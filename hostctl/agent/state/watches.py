"""What the monitor remembers of each service from one round to the next. Times are seconds since the boot."""

from contextlib import suppress
from dataclasses import field

from hostctl.agent.errors import Unknown
from hostctl.agent.frozen import frozen
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths


@frozen(kw_only=True)
class Outage:
    """It lasts from the first sight of a service down until the service has stayed up for `settle_s`."""

    began: float
    down_s: float = 0
    """How long it has been down in all."""
    down_at: float | None = None
    """The last round, if the service was down at it."""
    up_since: float | None = None
    settle_s: float = 60
    is_by_hand: bool = False
    """When it was last down, somebody had stopped it."""
    is_recorded: bool = False
    """The history says that it is down."""
    is_announced: bool = False
    """So does a message."""
    has_ended: bool = False
    """It is kept for a while, since a relapse would show that the service flaps."""


@frozen(kw_only=True)
class Vitals:
    """What one process of a service has shown so far."""

    invocation: str = ""
    has_answered: bool = False
    at: float = 0
    cpu_s: float | None = None
    progress: str | None = None
    silent_since: float | None = None
    """Since when it has neither answered its health check nor been busy."""
    stalled_since: float | None = None
    """Since when its requests have made no progress."""
    links: tuple[str, ...] = ()
    """Its connections to the other ranks of its pipeline, as they were when it had joined them."""


@frozen(kw_only=True)
class Watch:
    outage: Outage | None = None
    vitals: Vitals | None = None
    retries: int = 0
    costly_retries: int = 0
    """How many of those followed a load that was long, or that endangered unified memory."""
    retry_at: float | None = None
    unmounts: tuple[str, ...] = ()
    """The mount units for whose sake systemd stopped it, until it is started again."""


@frozen
class _WatchesFile:
    services: dict[str, Watch] = field(default_factory=dict)


def read_watches(paths: Paths) -> dict[str, Watch]:
    """Return each service's watch. A damaged file counts as empty, or it would end all healing until the next boot."""
    with suppress(Unknown):
        if stored := read_document(paths.watches, _WatchesFile):
            return stored.services
    return {}


def write_watches(paths: Paths, watches: dict[str, Watch]) -> None:
    write_document(paths.watches, _WatchesFile(watches))
