"""What root last saw of a host, for its gateway's page and metrics. A figure that is not known is None."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.observation import Actual


@frozen(kw_only=True)
class HolderFigures:
    """The processes on a card that belong to one unit or container."""

    unit: str
    """The unit, or else the container. It is empty for those that have neither."""
    programs: tuple[str, ...] = ()
    memory_mib: int | None = None


@frozen(kw_only=True)
class GpuFigures:
    name: str
    model: str | None = None
    total_mib: int | None = None
    used_mib: int | None = None
    busy_percent: int | None = None
    temperature_c: int | None = None
    power_w: int | None = None
    holders: tuple[HolderFigures, ...] = ()
    hold: str | None = None
    problem: str | None = None


@frozen(kw_only=True)
class ServiceFigures:
    name: str
    actual: Actual
    model: str | None = None
    remarks: tuple[str, ...] = ()
    load_s: float | None = None
    restarts: int | None = None
    """How many new starts the snapshots have seen since the boot. It is None for an on-demand service."""
    invocation: str = ""
    """systemd's id of the last start that they saw."""


@frozen(kw_only=True)
class RecentEvent:
    time: str
    text: str


@frozen(kw_only=True)
class HostSnapshot:
    taken_at: float
    """In seconds since the boot."""
    gpus: tuple[GpuFigures, ...] = ()
    services: tuple[ServiceFigures, ...] = ()
    """Those that are enabled."""
    events: tuple[RecentEvent, ...] = ()
    """The newest comes first."""
    problems: tuple[str, ...] = ()
