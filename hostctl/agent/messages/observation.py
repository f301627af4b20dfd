"""What a host says its services are really doing."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.service import ServiceRecord

ORPHAN_REMARK = "orphan: the inventory no longer names it. `hostctl retire` removes it"


class Actual(StrEnum):
    READY = "ready"
    STARTING = "starting"
    UNHEALTHY = "unhealthy"
    FAILED = "failed"
    STOPPED = "stopped"
    IDLE = "idle"
    """An on-demand service that no request needs just now. That is healthy."""
    HELD = "held"
    ABSENT = "absent"
    UNKNOWN = "unknown"


@frozen(kw_only=True)
class RankTiming:
    """When a rank of a pipeline started, for comparing it with the ranks on other hosts."""

    started_s_ago: float
    proved_s_ago: float
    clock: float


@frozen(kw_only=True)
class ServiceState:
    actual: Actual
    remarks: tuple[str, ...] = ()
    uptime_s: int | None = None
    timing: RankTiming | None = None
    running: bool
    """Or about to be."""
    exists: bool
    """Whether systemd knows a unit of its name."""
    installed: bool
    """Whether hostctl's own unit file is there, and intact."""
    boots: bool | None
    """It is None where systemctl cannot enable or disable the unit."""
    file_state: str
    """systemd's UnitFileState."""
    hand_written: tuple[str, ...] = ()
    """The files that a person wrote or edited for this unit."""
    drift: bool = False
    orphan: bool = False
    """hostctl installed it, and the inventory no longer names it."""
    pending: bool = False
    """This hostctl would start or prove it another way, and will at its next restart."""
    program_changed: bool = False
    """Its program has been replaced in place since it was last proved."""
    guard_missing: bool = False
    state_is_lost: bool = False
    """Its guard, its record or its secrets have gone, so it could not start again."""
    in_outage: bool = False
    """It is starting, and has been down since a failure."""
    until: str | None = None
    """When its trial ends, if it is on trial."""
    displaced_by: str | None = None
    """The service whose trial keeps it off."""
    gpus: tuple[str, ...] = ()
    record: ServiceRecord | None = None


def is_down(actual: Actual, *, in_outage: bool) -> bool:
    """Whether an enabled service in this state needs its owner. An ordinary load and a hold do not."""
    if actual is Actual.STARTING:
        return in_outage
    return actual in (Actual.UNHEALTHY, Actual.FAILED, Actual.STOPPED, Actual.ABSENT)
