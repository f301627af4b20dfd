"""What `free-gpu` does besides, when its hold is a loan."""

import os
from collections.abc import Iterable

from hostctl.agent.context import Context
from hostctl.agent.gpus.freeing.snapshot import GpuSnapshot
from hostctl.agent.gpus.loans.borrower import expect_borrower, read_borrower
from hostctl.agent.gpus.occupancy import GpuProcess
from hostctl.agent.gpus.visible_devices import visible_devices
from hostctl.agent.messages.events import format_time
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.freeing import FreeRequest
from hostctl.agent.messages.holds import Loan
from hostctl.agent.state.install import install_agent, link_agent
from hostctl.agent.state.monitor_units import install_monitor, monitor_is_running, start_monitor
from hostctl.agent.state.paths import MONITOR_UNIT


def loan_refusal(context: Context, snapshot: GpuSnapshot, request: FreeRequest) -> Failure | None:
    """Refuse a GPU that a running command has borrowed, and a loan that nothing on this host would end."""
    paths = context.paths
    for gpu in snapshot.targets:
        if gpu.hold is None or gpu.hold.loan is None or request.kill:
            continue
        borrower = read_borrower(paths, gpu.hold.loan.id)
        if borrower and borrower.is_running():
            summary = f"{gpu.name} is lent to a command of {gpu.hold.by} that is still running (pid {borrower.pid})"
            return Failure(summary, FailureCode.HELD, hint="Wait until it has ended, or end it yourself")
    if request.is_loan and paths.committed.exists() and not (paths.units / MONITOR_UNIT).exists():
        summary = "nothing was stopped, since this host has no monitor yet to end a loan"
        return Failure(summary, hint="Run `hostctl deploy` once, which restarts nothing")
    return None


def new_loan(context: Context, request: FreeRequest, staying: Iterable[GpuProcess]) -> Loan | None:
    """Return the loan that is asked for, if one is. `staying` is what is left on the GPUs."""
    if not request.is_loan:
        return None
    until = None
    if request.loan_s is not None:
        until = format_time(context.clock.time() + request.loan_s)
    return Loan(
        id=os.urandom(8).hex(),
        until=until,
        for_command=request.for_command,
        declared_gpus=request.inventory.gpus,
        bystanders=tuple(process.holder.name for process in staying if process.holder.name),
    )


def install_monitor_for_loan(context: Context) -> None:
    """Make sure that a monitor runs, now and after a boot, and that its agent knows of loans."""
    link_agent(context.paths, install_agent(context.paths))
    if not monitor_is_running(context):
        install_monitor(context, [])
        start_monitor(context, [])


def await_command(context: Context, snapshot: GpuSnapshot, loan: Loan) -> None:
    """Let the loan's command start. On a host with other cards, it is shown only those that are lent."""
    lent = [gpu.card for gpu in snapshot.targets if gpu.card]
    present = sorted((gpu.card for gpu in snapshot.occupancy.gpus if gpu.card), key=lambda card: card.pci or "")
    env = visible_devices(lent, present) if len(lent) < len(present) else {}
    expect_borrower(context, loan.id, env)
