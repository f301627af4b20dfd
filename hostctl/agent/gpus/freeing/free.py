"""free-gpu on the host: place the hold, drain, stop, and wait for the driver."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused, Unknown
from hostctl.agent.gpus.freeing import control
from hostctl.agent.gpus.freeing.events import EventRecorder
from hostctl.agent.gpus.freeing.free_plan import UNIT_PROPERTIES, StopPlan, StopPlanner
from hostctl.agent.gpus.freeing.inhibit import Inhibition, update_inhibitions
from hostctl.agent.gpus.freeing.kill import terminate
from hostctl.agent.gpus.freeing.release import confirm_free, wait_for_release
from hostctl.agent.gpus.freeing.snapshot import GpuSnapshot, read_snapshot
from hostctl.agent.gpus.loans.begin import await_command, install_monitor_for_loan, loan_refusal, new_loan
from hostctl.agent.gpus.occupancy import GpuProcess, HostGpu
from hostctl.agent.handlers import handles
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.freeing import FREE, PLAN_FREE, FreePlan, FreeReply, FreeRequest, PlannedProcess
from hostctl.agent.messages.holds import Hold, Loan, Workload
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.status import describe_problem
from hostctl.agent.services.bystanders import recheck_bystanders
from hostctl.agent.services.drain import Drain, describe_cuts
from hostctl.agent.services.stop import stop_services
from hostctl.agent.state.disks import check_disks
from hostctl.agent.state.holds import save_hold
from hostctl.agent.state.monitor_units import install_monitor_for_hold
from hostctl.agent.state.start_status import forget_start
from hostctl.agent.system.containers import inspect_container
from hostctl.agent.system.systemd import Unit
from hostctl.agent.transaction.lock import host_lock

ACTION = "free-gpu"
_HOLD_STAYS = "The hold stays: `hostctl restore-gpu` brings back what was stopped."
_LOAN_STAYS = "The loan stays until it is due and the card is free. `hostctl restore-gpu` ends it sooner."


@handles(PLAN_FREE)
def plan_free(context: Context, request: FreeRequest) -> FreePlan:
    snapshot = read_snapshot(context.paths, request)
    plan = _plan_stops(context, snapshot)
    return FreePlan(
        holds={gpu.name: gpu.hold for gpu in snapshot.targets},
        stop=tuple(plan.stops),
        kill=_planned(_to_kill(plan, request)),
        leave=_planned(_to_leave(plan, request)),
        refusal=_refusal(context, snapshot, plan, request),
    )


@handles(FREE)
def free(context: Context, request: FreeRequest) -> FreeReply:
    """Free the GPUs and record the outcome. If that fails after something has stopped, the hold stays."""
    with host_lock(context, ACTION, request.by):
        began = context.clock.monotonic()
        snapshot = read_snapshot(context.paths, request)
        plan = _plan_stops(context, snapshot)
        events = EventRecorder(context, ACTION, request, [gpu.name for gpu in snapshot.targets])
        refusal = _refusal(context, snapshot, plan, request) or _stale_plan_refusal(plan, request)
        if refusal:
            events.record(Outcome.REFUSED, failures=[refusal])
            raise Refused(refusal)
        check_disks(context.paths, "nothing was stopped", only_stops=True)
        loan = new_loan(context, request, _to_leave(plan, request))
        if loan:
            # It comes before the hold, so that there is never a loan that nothing would end.
            install_monitor_for_loan(context)
        events.loan = loan
        events.prepare_for_cut(plan.stops)
        try:
            # The hold comes first, so that nothing can start again and an interrupted run can be restored.
            _place_holds(context, snapshot.targets, list(plan.workloads.values()), request, loan)
            events.note_hold(plan.stops, is_held=True)
            _stop_workloads(context, snapshot, plan.stops, events)
            if any(workload.is_container and workload.lasting for workload in plan.stops):
                install_monitor_for_hold(context)
            freed = _release_memory(context, snapshot.targets, plan, request)
            if loan and loan.for_command:
                await_command(context, snapshot, loan)
        except AgentError as error:
            states = [(workload, control.is_running(context, workload)) for workload in plan.stops]
            events.record(Outcome.FAILED, states, failures=error.failures)
            raise type(error)(*error.failures, _LOAN_STAYS if loan else _HOLD_STAYS) from None
        duration_s = round(context.clock.monotonic() - began, 1)
        events.record(Outcome.DONE, [(workload, False) for workload in plan.stops], duration_s=duration_s)
        return FreeReply({gpu.name: gpu.card.occupied_mib for gpu in freed if gpu.card}, loan)


def _plan_stops(context: Context, snapshot: GpuSnapshot) -> StopPlan:
    """Raise Unknown or Refused if there is no GPU that can be read."""
    problems = [f"{gpu.name}: {describe_problem(gpu.problem)}" for gpu in snapshot.targets if gpu.problem]
    if not snapshot.targets:
        problems = [describe_problem(problem) for problem in snapshot.occupancy.problems]
    if problems:
        raise Unknown(Failure(f"nothing was stopped. {' '.join(problems)}", FailureCode.GPU_UNAVAILABLE))
    if not snapshot.targets:
        raise Refused(Failure("this host has no GPU.", FailureCode.GPU_UNAVAILABLE))

    @cache
    def read_unit(name: str, uid: int | None) -> Unit:
        return context.systemd.show([name], UNIT_PROPERTIES, uid=uid)[name]

    planner = StopPlanner(snapshot.services, read_unit, cache(inspect_container))
    return planner.plan(snapshot.targets, snapshot.occupancy.gpus)


def _to_kill(plan: StopPlan, request: FreeRequest) -> list[GpuProcess]:
    return plan.all_loose if request.kill else []


def _to_leave(plan: StopPlan, request: FreeRequest) -> list[GpuProcess]:
    if request.kill:
        return plan.all_desktop
    return plan.all_desktop + plan.all_loose


def _planned(processes: Iterable[GpuProcess]) -> tuple[PlannedProcess, ...]:
    return tuple(PlannedProcess(_process_key(process), process.describe()) for process in processes)


def _process_key(process: GpuProcess) -> str:
    return f"{process.holder.pid}@{process.holder.started}"


def _refusal(context: Context, snapshot: GpuSnapshot, plan: StopPlan, request: FreeRequest) -> Failure | None:
    return loan_refusal(context, snapshot, request) or _loose_process_refusal(snapshot, plan, request)


def _loose_process_refusal(snapshot: GpuSnapshot, plan: StopPlan, request: FreeRequest) -> Failure | None:
    """Refuse to stop anything if loose processes would keep a GPU busy all the same."""
    in_the_way = [process.describe() for gpu in snapshot.targets for process in plan.in_the_way(gpu)]
    if request.kill or not in_the_way:
        return None
    processes = "; ".join(dict.fromkeys(in_the_way))
    summary = f"nothing was stopped, since the GPU would still be busy with {processes}"
    return Failure(summary, FailureCode.NO_ROOM, hint="End that yourself, or add --kill")


def _stale_plan_refusal(plan: StopPlan, request: FreeRequest) -> Failure | None:
    """Refuse to end anything that the user did not see in the plan."""
    labels = {workload.key: workload.label for workload in plan.stops}
    for process in _to_kill(plan, request):
        labels[_process_key(process)] = process.holder.describe()
    unapproved = [label for key, label in labels.items() if key not in request.approved]
    if not unapproved:
        return None
    summary = f"nothing was stopped, since {', '.join(unapproved)} came after the plan was shown"
    return Failure(summary, FailureCode.STALE, hint="Run it again")


def _place_holds(
    context: Context, gpus: list[HostGpu], workloads: list[Workload], request: FreeRequest, loan: Loan | None
) -> None:
    inhibitions = []
    for gpu in gpus:
        hold = gpu.hold or Hold(gpu.name, gpu.pci, request.by, context.clock.timestamp(), reason=None)
        # The latest request says how a hold ends, so a loan can be lengthened, or made to last.
        hold = replace(hold, loan=loan)
        if request.reason:
            hold = replace(hold, reason=request.reason)
        kept_off = [workload for workload in workloads if gpu.name in workload.memory_mib]
        save_hold(context.paths, hold.with_workloads(kept_off))
        inhibitions += [Inhibition(workload, hold.gpu) for workload in kept_off]
    reloaded_systemd = update_inhibitions(context, add=inhibitions)
    if reloaded_systemd:
        # A reload can take the GPU from a running container.
        stopping = {workload.service for workload in workloads if workload.service}
        for warning in recheck_bystanders(context, stopping):
            context.say(warning)


def _stop_workloads(context: Context, snapshot: GpuSnapshot, workloads: list[Workload], events: EventRecorder) -> None:
    # Sockets go first, or a request would start their services again.
    for socket in [workload for workload in workloads if workload.is_socket]:
        _stop_workload(context, socket)
    _stop_services(context, snapshot, [workload for workload in workloads if workload.service], events)
    others = [workload for workload in workloads if not workload.is_socket and not workload.service]
    # Containers go last, or the unit that runs one would start it again.
    for workload in sorted(others, key=lambda workload: workload.is_container):
        _stop_workload(context, workload)


def _stop_services(context: Context, snapshot: GpuSnapshot, workloads: list[Workload], events: EventRecorder) -> None:
    if not workloads:
        return
    records = [snapshot.services[workload.name].record for workload in workloads]
    drain = Drain(context, records, context.say)
    drain.wait()

    def report_cuts() -> None:
        cuts = drain.cut()
        events.requests_cut = {name: traffic.count for name, traffic in cuts.items()}
        for warning in describe_cuts(cuts):
            context.say(f"warning: {warning}")

    for workload in workloads:
        context.say(f"stopping {workload.label}")
    stop_services(context, records, report_cuts)
    for workload, record in zip(workloads, records, strict=True):
        if control.is_running(context, workload):
            raise AgentError(f"{workload.label} did not stop: it is running again")
        forget_start(context.paths, record.name)


def _stop_workload(context: Context, workload: Workload) -> None:
    if not workload.run_by:
        context.say(f"stopping {workload.label}")
    control.stop(context, workload)


def _release_memory(context: Context, gpus: list[HostGpu], plan: StopPlan, request: FreeRequest) -> list[HostGpu]:
    """Return the GPUs as they are once they are free, or raise AgentError with what is left on them."""
    staying = _to_leave(plan, request)
    leaving = [process.holder for gpu in gpus for process in gpu.processes if process not in staying]
    if request.kill:
        # This also ends those that have outlived their unit or container.
        terminate(context.clock, leaving)
    context.say("waiting for the driver to give the memory back")
    wait_for_release(context.clock, gpus, leaving, request.timeout_s)
    return confirm_free(context.paths, request.inventory.gpus, gpus, leaving)
