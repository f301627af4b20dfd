"""The one way to start a service that has been committed: lock, make room, start, prove."""

from collections.abc import Callable

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.lifecycle import start_and_prove
from hostctl.agent.services.room import make_room
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.lock import LONGEST_WAIT_S, host_lock


def activate_command(context: Context, arguments: list[str]) -> int:
    (name,) = arguments
    activate(context, name, action="activate", by="hostctl", say=print)
    return 0


def activate(context: Context, name: str, *, action: str, by: str, say: Callable[[str], None]) -> None:
    """Wait for the host's lock, and then start an enabled service as it was last proved. Raises AgentError."""
    with host_lock(context, action, by, wait_s=LONGEST_WAIT_S):
        # It is read only now, since the change that had the lock may have disabled it.
        record = read_committed(context.paths).services.get(name)
        if record is None or not record.enabled:
            hint = f"Run `hostctl enable {name}`"
            raise Refused(Failure("it is not enabled on this host", FailureCode.NO_RECORD, name, hint))
        activate_locked(context, record, say)


def activate_locked(
    context: Context, record: ServiceRecord, say: Callable[[str], None], *, wait: bool = True
) -> tuple[str, ...]:
    """Do the same for a caller that holds the lock, and return the on-demand services that stopped to make room.

    Without `wait` the start is only queued, as it must be for a rank that cannot answer before the others do.
    """
    stopped = make_room(context, [record], read_committed(context.paths).services.values(), say)
    if not wait:
        queue_start(context, record)
        return stopped
    try:
        start_and_prove(context, [record], say)
    except AgentError:
        if record.on_demand:
            # systemd would try it again and again, and take the room from the services that work.
            context.systemd.systemctl("stop", "--", record.unit, check=False)
        raise
    return stopped


def queue_start(context: Context, record: ServiceRecord, *, restart: bool = False) -> None:
    """Ask systemd for a start, or a restart, and wait for nothing. The unit's guard and proof run all the same."""
    context.systemd.systemctl("reset-failed", "--", record.unit, check=False)
    context.systemd.systemctl("try-restart" if restart else "start", "--no-block", "--", record.unit)
