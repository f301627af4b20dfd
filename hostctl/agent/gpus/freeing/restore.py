"""restore-gpu on the host: end the hold, and start what it stopped."""

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused, Unknown
from hostctl.agent.gpus.freeing import control
from hostctl.agent.gpus.freeing.events import EventRecorder
from hostctl.agent.gpus.freeing.inhibit import Inhibition, update_inhibitions
from hostctl.agent.gpus.freeing.restore_plan import StartPlan, plan_starts, why_no_room
from hostctl.agent.gpus.freeing.snapshot import GpuSnapshot, read_snapshot
from hostctl.agent.handlers import handles
from hostctl.agent.messages.call import Nothing
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.freeing import (
    LIST_HOLDS,
    PLAN_RESTORE,
    RESTORE,
    HoldsReply,
    RestorePlan,
    RestoreReply,
    RestoreRequest,
)
from hostctl.agent.messages.holds import Hold, Workload
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import State
from hostctl.agent.services.activate import activate_locked
from hostctl.agent.services.bystanders import recheck_bystanders
from hostctl.agent.state.disks import check_disks
from hostctl.agent.state.holds import hold_path, read_holds, save_hold
from hostctl.agent.state.monitor_units import remove_monitor_of_holds
from hostctl.agent.state.paths import wanted_unit
from hostctl.agent.state.trials import trials_in_force
from hostctl.agent.system.files import remove
from hostctl.agent.system.processes import user_name
from hostctl.agent.transaction.lock import host_lock

ACTION = "restore-gpu"


@handles(LIST_HOLDS)
def list_holds(context: Context, request: Nothing) -> HoldsReply:
    return HoldsReply(tuple(read_holds(context.paths)))


@handles(PLAN_RESTORE)
def plan_restore(context: Context, request: RestoreRequest) -> RestorePlan:
    snapshot = read_snapshot(context.paths, request)
    ending = _ending_holds(context, snapshot, request)
    plan = plan_ending(context, snapshot, ending, request)
    still_held = [(workload, f"it also needs {hold.gpu}, which stays held") for workload, hold in plan.still_held]
    return RestorePlan(holds=tuple(ending), start=tuple(plan.start), leave=(*plan.leave, *still_held))


@handles(RESTORE)
def restore(context: Context, request: RestoreRequest) -> RestoreReply:
    """End the holds, start what they stopped, and record the outcome. One failed start keeps no other from starting."""
    with host_lock(context, ACTION, request.by):
        snapshot = read_snapshot(context.paths, request)
        return restore_locked(context, snapshot, _ending_holds(context, snapshot, request), request)


def restore_locked(
    context: Context, snapshot: GpuSnapshot, ending: list[Hold], request: RestoreRequest
) -> RestoreReply:
    """Do the same to these holds, for a caller that has the host's lock."""
    plan = plan_ending(context, snapshot, ending, request)
    check_disks(context.paths, "the hold stays")
    events = EventRecorder(context, ACTION, request, [hold.gpu for hold in ending])
    events.prepare_for_cut(plan.start)
    _leave_stopped(context, plan)
    _end_holds(context, ending, plan)
    events.note_hold(plan.start, is_held=False)
    started = []
    failed = []
    for workload in _start_order(plan.start):
        try:
            _start(context, snapshot, workload)
            started.append(workload)
        except AgentError as error:
            failed.append((workload, error.failures))

    events.record(Outcome.DONE, [(workload, True) for workload in started])
    all_failures: list[Failure] = []
    for workload, failures in failed:
        events.record(Outcome.FAILED, [(workload, False)], failures=failures)
        all_failures += failures
    if all_failures:
        raise AgentError("the hold has ended, but not everything came back.", *all_failures)
    return RestoreReply(_enabled_but_not_started(context, snapshot, plan))


def plan_ending(context: Context, snapshot: GpuSnapshot, ending: list[Hold], request: RestoreRequest) -> StartPlan:
    """Return what comes back when these holds end, or raise Refused or Unknown if that might not fit."""
    staying = {gpu.name: gpu.hold for gpu in snapshot.occupancy.gpus if gpu.hold and gpu.hold not in ending}
    plan = plan_starts(ending, staying, snapshot.services, start=request.start)
    _require_room(context, snapshot, plan.start)
    return plan


def _ending_holds(context: Context, snapshot: GpuSnapshot, request: RestoreRequest) -> list[Hold]:
    # They are read in either case, since one that cannot be read must raise and not pass for none.
    all_holds = read_holds(context.paths)
    if request.gpu is None:
        # A host's name stands for all its holds, even those on a card that has gone or is undeclared.
        return list(all_holds.values())
    return [gpu.hold for gpu in snapshot.targets if gpu.hold]


def _require_room(context: Context, snapshot: GpuSnapshot, starting: list[Workload]) -> None:
    needing_room = [workload for workload in starting if _needs_room(context, snapshot, workload)]
    for gpu in snapshot.occupancy.gpus:
        if gpu.problem and any(gpu.name in workload.memory_mib for workload in starting):
            summary = f"the hold stays. {gpu.name}: {gpu.problem.message}"
            raise Unknown(Failure(summary, FailureCode.GPU_UNAVAILABLE, hint="To end it all the same, add --no-start"))
        cause = why_no_room(gpu, needing_room)
        if cause:
            hint = "Wait until that has gone, or end the hold with --no-start"
            raise Refused(Failure(f"the hold stays: {cause}", FailureCode.NO_ROOM, hint=hint))


def _needs_room(context: Context, snapshot: GpuSnapshot, workload: Workload) -> bool:
    service = snapshot.find_service(workload)
    if service and "foreign-holder" in service.record.ignore:
        return False
    try:
        return not control.is_running(context, workload)
    except AgentError:
        # Its user may have logged out. Its own start will report that, and keep no other from starting.
        return True


def _leave_stopped(context: Context, plan: StartPlan) -> None:
    """Keep the monitor from starting what is not to come back. A boot during the hold has asked for it again."""
    markers = [wanted_unit(workload.service) for workload, _ in plan.leave if workload.service]
    if markers:
        context.systemd.systemctl("stop", "--", *markers, check=False)


def _end_holds(context: Context, ending: list[Hold], plan: StartPlan) -> None:
    for workload, hold in plan.still_held:
        # It is read again each time, since several workloads may pass to the same hold.
        save_hold(context.paths, read_holds(context.paths)[hold.gpu].with_workloads([workload]))
    reloaded_systemd = update_inhibitions(
        context,
        add=[Inhibition(workload, hold.gpu) for workload, hold in plan.still_held],
        remove=[Inhibition(workload, hold.gpu) for hold in ending for workload in hold.workloads],
    )
    # A hold's file goes last, so that an interrupted run can be repeated.
    for hold in ending:
        remove(hold_path(context.paths, hold.gpu))
    remove_monitor_of_holds(context)
    if reloaded_systemd:
        # A reload can take the GPU from a running container.
        for warning in recheck_bystanders(context, set()):
            context.say(warning)


def _start_order(workloads: list[Workload]) -> list[Workload]:
    """Put sockets first, since one cannot start once its service runs. Leave out what its own unit brings back."""
    sockets = [workload for workload in workloads if workload.is_socket]
    others = [workload for workload in workloads if not workload.is_socket and not workload.run_by]
    return sockets + others


def _start(context: Context, snapshot: GpuSnapshot, workload: Workload) -> None:
    context.say(f"starting {workload.label}")
    service = snapshot.find_service(workload)
    if service:
        # A member of a pipeline cannot answer before the other members do.
        wait = service.record.pipeline is None
        activate_locked(context, service.record, context.say, wait=wait)
        if not wait and not control.is_running(context, workload):
            hint = f"See `{_log_command(workload)}`"
            raise AgentError(Failure("it was started, and is not running", FailureCode.EXITED, service.name, hint))
        return
    try:
        control.start(context, workload)
    except AgentError as error:
        raise AgentError(Failure(f"{workload.label}: {error}", hint=f"See `{_log_command(workload)}`")) from None


def _log_command(workload: Workload) -> str:
    if workload.is_container:
        return f"{workload.engine} logs {workload.name}"
    if workload.uid is None:
        return f"journalctl -u {workload.name}"
    return f"sudo -iu {user_name(workload.uid)} journalctl --user -u {workload.name}"


def _enabled_but_not_started(context: Context, snapshot: GpuSnapshot, plan: StartPlan) -> tuple[str, ...]:
    """Return the services that were not running when the hold began, such as those that were enabled since."""
    planned = {workload.name for workload in plan.start}
    planned.update(workload.name for workload, _ in plan.leave)
    planned.update(workload.name for workload, _ in plan.still_held)
    displaced = {name for trial in trials_in_force(context.paths) for name in trial.displaced}
    restored_gpus = {gpu.name for gpu in snapshot.targets if gpu.hold}
    names = []
    for unit, service in snapshot.services.items():
        if service.wanted is not State.ENABLED or unit in planned or restored_gpus.isdisjoint(service.gpus):
            continue
        if service.name in displaced or service.record.on_demand:
            continue
        if not control.unit_is_running(context, unit):
            names.append(service.name)
    return tuple(names)
