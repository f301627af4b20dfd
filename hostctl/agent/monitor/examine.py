"""Finding out what condition one enabled service is in."""

from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.monitor.hangs import follow_vitals, lost_peer, why_hung
from hostctl.agent.monitor.outages import Condition
from hostctl.agent.monitor.sampling import take_sample
from hostctl.agent.services.kept_off import why_kept_off
from hostctl.agent.state.start_status import StartOutcome, last_start
from hostctl.agent.state.watches import Vitals, Watch
from hostctl.agent.system.sockets import links_on
from hostctl.agent.system.systemd import Unit, is_running

UNIT_PROPERTIES = (
    "LoadState",
    "ActiveState",
    "SubState",
    "Job",
    "InvocationID",
    "NRestarts",
    "ActiveEnterTimestampMonotonic",
    "InactiveExitTimestampMonotonic",
    "InactiveEnterTimestampMonotonic",
)
# A guard may wait this long in an ordinary start, as for memory that is being released.
_ORDINARY_WAIT_S = 15


@frozen
class Diagnosis:
    condition: Condition
    vitals: Vitals | None = None
    hang: str | None = None
    """Why it is HUNG."""
    has_lost_peer: bool = False
    unmounts: tuple[str, ...] = ()
    """The mount units, if it is UNMOUNTED."""
    failed_load_s: float = 0
    """How long a hand-written unit that is DOWN ran without ever answering."""


def examine(context: Context, record: ServiceRecord, unit: Unit, marker: Unit, watch: Watch) -> Diagnosis:
    """`marker` is the service's `wanted_unit`, and `watch` is that of the last round."""
    vitals = watch.vitals
    if why_kept_off(context, record, running=is_running(unit)):
        return Diagnosis(Condition.KEPT_OFF)
    if unit["ActiveState"] == "active" and not unit["Job"]:
        return _examine_running(context, record, unit, vitals)
    if is_running(unit):
        if _is_returning(context, unit):
            return Diagnosis(Condition.RETURNING)
        return Diagnosis(Condition.UNSETTLED, vitals)
    if unit["LoadState"] == "masked":
        return Diagnosis(Condition.STOPPED)

    # A host on which all is well is spared this import.
    from hostctl.agent.monitor.unmounts import undo_stop_by_unmount

    if unmounts := undo_stop_by_unmount(context, record):
        return Diagnosis(Condition.UNMOUNTED, unmounts=unmounts)
    if not is_running(marker):
        return Diagnosis(Condition.STOPPED)
    if watch.unmounts:
        return Diagnosis(Condition.UNMOUNTED, unmounts=watch.unmounts)
    return Diagnosis(Condition.DOWN, vitals, failed_load_s=_failed_load_s(record, unit, vitals))


def _failed_load_s(record: ServiceRecord, unit: Unit, vitals: Vitals | None) -> float:
    """A hand-written unit has no proof to time its load, so this goes by what the monitor saw of its last run."""
    if record.is_own or vitals is None or vitals.has_answered:
        return 0
    began = int(unit["InactiveExitTimestampMonotonic"]) / 1e6
    ended = int(unit["InactiveEnterTimestampMonotonic"]) / 1e6
    return ended - began if began <= vitals.at <= ended else 0


def _is_returning(context: Context, unit: Unit) -> bool:
    if unit["ActiveState"] != "activating":
        return False
    if unit["NRestarts"] != "0" or unit["SubState"].startswith("auto-restart"):
        return True
    waited_s = context.clock.monotonic() - int(unit["InactiveExitTimestampMonotonic"]) / 1e6
    return unit["SubState"] == "condition" and waited_s > _ORDINARY_WAIT_S


def _examine_running(context: Context, record: ServiceRecord, unit: Unit, vitals: Vitals | None) -> Diagnosis:
    if vitals is None or vitals.invocation != unit["InvocationID"]:
        vitals = _first_vitals(context, record, unit["InvocationID"])
    if record.link_ports:
        live, closed = links_on(record.link_ports)
        if peer := lost_peer(vitals.links, live, closed):
            loss = f"it has lost the rank of its pipeline at {peer}"
            return Diagnosis(Condition.HUNG, vitals, loss, has_lost_peer=True)
        vitals = replace(vitals, links=vitals.links or live)
    # systemd counts a hand-written unit as active while it still loads.
    uptime_s = context.clock.monotonic() - int(unit["ActiveEnterTimestampMonotonic"]) / 1e6
    may_be_loading = not vitals.has_answered and uptime_s < record.start_timeout
    if record.watchdog is None and not may_be_loading:
        return Diagnosis(Condition.UP, vitals)

    sample = take_sample(context, record, is_stalled=vitals.stalled_since is not None)
    now = context.clock.monotonic()
    if sample.problem and may_be_loading:
        return Diagnosis(Condition.UNSETTLED, replace(vitals, at=now))
    if record.watchdog is None:
        return Diagnosis(Condition.UP, replace(vitals, has_answered=True))
    hang = why_hung(vitals, sample, now, record.watchdog)
    vitals = follow_vitals(vitals, sample, now)
    if hang:
        return Diagnosis(Condition.HUNG, vitals, hang)
    return Diagnosis(Condition.UP if vitals.silent_since is None else Condition.UNSETTLED, vitals)


def _first_vitals(context: Context, record: ServiceRecord, invocation: str) -> Vitals:
    start = last_start(context.paths, record.name)
    if start and start.outcome is StartOutcome.PROVED and start.invocation == invocation:
        return Vitals(invocation=invocation, has_answered=True, links=start.links)
    return Vitals(invocation=invocation)
