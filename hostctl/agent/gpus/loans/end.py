"""Ending a loan once it is due and its borrower has left the cards. It stops nothing."""

from collections.abc import Iterable

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.freeing.restore import ACTION, plan_ending, restore_locked
from hostctl.agent.gpus.freeing.snapshot import GpuSnapshot, read_snapshot
from hostctl.agent.gpus.loans.borrower import read_borrower
from hostctl.agent.gpus.loans.due import why_not_due
from hostctl.agent.gpus.occupancy import GpuProcess, HostGpu
from hostctl.agent.handlers import handles
from hostctl.agent.messages.freeing import RestoreRequest
from hostctl.agent.messages.holds import Hold, Loan, Workload
from hostctl.agent.messages.loans import END_LOAN, LoanEndReply, LoanEndRequest
from hostctl.agent.messages.status import HostInventory
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.monitor_units import remove_monitor_of_holds
from hostctl.agent.state.store import read_committed
from hostctl.agent.system.files import remove
from hostctl.agent.transaction.lock import LONGEST_WAIT_S, host_lock

_BY = "hostctl"
_POLL_S = 0.2


@frozen
class EndingLoan:
    """It is stored from before a loan's holds go until all has been started, so that a cut end can be finished."""

    loan: Loan
    holds: tuple[Hold, ...]


def end_loans_command(context: Context, arguments: list[str]) -> int:
    """End each loan that can end. The monitor runs this at every round for as long as one is due."""
    if context.paths.ending_loan.exists():
        with host_lock(context, ACTION, _BY, wait_s=LONGEST_WAIT_S):
            _finish_cut_off_end(context)
    loans = {hold.loan.id: hold.loan for hold in read_holds(context.paths).values() if hold.loan}
    status = 0
    for loan in loans.values():
        try:
            # It is judged without the lock first, so that a loan that waits for hours makes no change find it busy.
            if _why_it_waits(context, loan.id) is None:
                _end(context, loan.id)
        except AgentError as error:
            print(f"hostctl: {error}", flush=True)
            status = 1
    return status


@handles(END_LOAN)
def end_loan(context: Context, request: LoanEndRequest) -> LoanEndReply:
    """End a loan whose command has just ended, without waiting for the monitor's next round."""
    deadline = context.clock.monotonic() + request.timeout_s
    waits_for = _why_it_waits(context, request.loan)
    while waits_for and context.clock.monotonic() < deadline:
        context.clock.sleep(_POLL_S)
        waits_for = _why_it_waits(context, request.loan)
    exit_status = _exit_status(context, request.loan)
    if waits_for:
        return LoanEndReply(exit_status=exit_status, waits_for=waits_for)
    return _end(context, request.loan)


def why_in_use(gpu: HostGpu, loan: Loan) -> str | None:
    """Say what the borrower may still have on a GPU. However little that is, it may be about to take more."""
    if gpu.card is None or gpu.problem or gpu.card.occupied_mib is None:
        return f"{gpu.name} cannot be read"
    kept_off = gpu.hold.workloads if gpu.hold else ()
    users = [process for process in gpu.processes if not process.desktop and not _belongs_to(process, kept_off)]
    others_mib = sum(process.holder.memory_mib or 0 for process in gpu.processes if process not in users)
    is_busy = gpu.card.occupied_mib - others_mib > gpu.spec.idle_mib
    if not is_busy:
        users = [process for process in users if process.holder.name not in loan.bystanders]
    if users:
        return f"{gpu.name} is in use by {'; '.join(process.describe() for process in users)}"
    if is_busy:
        return f"{gpu.name} still has {gpu.card.occupied_mib} MiB in use"
    return None


def _belongs_to(process: GpuProcess, workloads: Iterable[Workload]) -> bool:
    """What the hold was to stop is still there if `free-gpu` failed or was cut off, and it is no borrower."""
    owner = process.owner
    for workload in workloads:
        if owner.container and owner.container.id == workload.container_id:
            return True
        if workload.lasting and (owner.unit, owner.uid) == (workload.name, workload.uid):
            return True
    return False


def _why_it_waits(context: Context, loan_id: str) -> str | None:
    """Return None if the loan can end now, or has ended."""
    ending = _find_loan(context, loan_id)
    if ending is None:
        return None
    cause = why_not_due(context, ending.loan)
    if cause:
        return cause
    snapshot, request = _read_host(context, ending)
    for gpu in snapshot.targets:
        cause = why_in_use(gpu, ending.loan)
        if cause:
            return cause
    try:
        plan_ending(context, snapshot, list(ending.holds), request)
    except AgentError as error:
        return error.failures[0].summary
    return None


def _end(context: Context, loan_id: str) -> LoanEndReply:
    exit_status = _exit_status(context, loan_id)
    with host_lock(context, ACTION, _BY, wait_s=LONGEST_WAIT_S):
        _finish_cut_off_end(context)
        # Whoever had the lock may have ended the loan, or made another.
        ending = _find_loan(context, loan_id)
        waits_for = _why_it_waits(context, loan_id)
        if ending is None or waits_for:
            return LoanEndReply(exit_status=exit_status, waits_for=waits_for)
        write_document(context.paths.ending_loan, ending)
        return LoanEndReply(exit_status=exit_status, not_started=_restore(context, ending))


def _finish_cut_off_end(context: Context) -> None:
    ending = read_document(context.paths.ending_loan, EndingLoan)
    if ending is None:
        return
    current = read_holds(context.paths)
    lifted = tuple(hold for hold in ending.holds if hold.gpu not in current)
    if lifted:
        _restore(context, EndingLoan(ending.loan, lifted))
    else:
        # Its holds are still there, or newer ones are, and each ends in the usual way.
        remove(context.paths.ending_loan)


def _restore(context: Context, ending: EndingLoan) -> tuple[str, ...]:
    """Do what `restore-gpu` does. A failure is an outcome too, so only a cut leaves the end to be repeated."""
    try:
        snapshot, request = _read_host(context, ending)
        reply = restore_locked(context, snapshot, list(ending.holds), request)
    except AgentError:
        _forget_end(context)
        raise
    _forget_end(context)
    return reply.not_started


def _forget_end(context: Context) -> None:
    remove(context.paths.ending_loan)
    remove_monitor_of_holds(context)


def _find_loan(context: Context, loan_id: str) -> EndingLoan | None:
    holds = [hold for hold in read_holds(context.paths).values() if hold.loan and hold.loan.id == loan_id]
    if not holds:
        return None
    assert holds[0].loan is not None
    return EndingLoan(holds[0].loan, tuple(holds))


def _read_host(context: Context, ending: EndingLoan) -> tuple[GpuSnapshot, RestoreRequest]:
    """Read the lent GPUs. The host has no inventory, so it goes by the services as they were last deployed."""
    services = tuple(read_committed(context.paths).services.values())
    inventory = HostInventory(gpus=ending.loan.declared_gpus, services=services)
    reason = _reason_for_history(context, ending.loan)
    request = RestoreRequest(inventory=inventory, gpu=None, by=_BY, reason=reason, start=True)
    snapshot = read_snapshot(context.paths, request)
    lent = [gpu for gpu in snapshot.occupancy.gpus if gpu.hold in ending.holds]
    return GpuSnapshot(snapshot.occupancy, lent, snapshot.services), request


def _reason_for_history(context: Context, loan: Loan) -> str:
    if not loan.for_command:
        return "the loan's time was up"
    exit_status = _exit_status(context, loan.id)
    if exit_status is None:
        return "the loan's command was cut off, or never started"
    return f"the loan's command ended with status {exit_status}"


def _exit_status(context: Context, loan_id: str) -> int | None:
    borrower = read_borrower(context.paths, loan_id)
    return borrower.exit_status if borrower else None
