"""Keeping the hosts of a pipeline in step, so that none stops while another drains and no new rank meets an old one.

The controller opens a barrier once every host has reached it. A host whose controller has gone waits no longer.
"""

from collections.abc import Callable, Iterable

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.change import Barrier, Change
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.system.files import read_text, write_atomically
from hostctl.agent.transaction.change_log import ChangeLog, LogEntry

_CONTROLLER_GONE_S = 20
_POLL_S = 0.05


def hear_from_controller(context: Context, log: ChangeLog, opened: Iterable[Barrier] = ()) -> None:
    """Note that the controller is still there, and open these barriers for good."""
    write_atomically(log.file("heard"), str(context.clock.monotonic()))
    for barrier in opened:
        log.file(barrier).touch()


def waiting_at(log: ChangeLog) -> Barrier | None:
    """Return the closed barrier at which the change is waiting, if it is."""
    entries = log.entries()
    barrier = entries[-1].waits_at if entries else None
    if barrier and not log.file(barrier).exists():
        return barrier
    return None


def pass_barrier(
    context: Context, change: Change, barrier: Barrier, interrupt: Callable[[], None] = lambda: None
) -> None:
    """Wait until the barrier is open. A host that changes alone never waits. `interrupt` may raise."""
    timeout = change.decision_timeout_s
    if timeout is None:
        return
    clock = context.clock
    log = ChangeLog(context, change.id)
    arrived = clock.monotonic()
    log.add(LogEntry(waits_at=barrier))
    while True:
        interrupt()
        if log.file(barrier).exists():
            break
        heard = float(read_text(log.file("heard")) or 0)
        if barrier is Barrier.DRAINED:
            # Nothing has stopped yet, so the safe way out is back. The controller may still be checking another host.
            if clock.monotonic() - max(arrived, heard) > timeout:
                summary = f"the controller did not take it further within {timeout:g} s"
                raise AgentError(Failure(summary, FailureCode.CUT_OFF))
        elif clock.monotonic() - heard > _CONTROLLER_GONE_S:
            break
        clock.sleep(_POLL_S)
    log.add(LogEntry(waits_at=None))
