"""The one way to start a service that has been committed: lock, see that it has room, start, prove."""

from collections.abc import Callable

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.lifecycle import start_and_prove
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.lock import host_lock

# A change that has the lock may be loading a large model.
_LOCK_WAIT_S = 1800


def activate_command(context: Context, arguments: list[str]) -> int:
    (name,) = arguments
    activate(context, name, action="activate", by="hostctl", say=print)
    return 0


def activate(context: Context, name: str, *, action: str, by: str, say: Callable[[str], None]) -> None:
    """Wait for the host's lock, and then start an enabled service as it was last proved. Raises AgentError."""
    with host_lock(context, action, by, wait_s=_LOCK_WAIT_S):
        # It is read only now, since the change that had the lock may have disabled it.
        record = read_committed(context.paths).services.get(name)
        if record is None or not record.enabled:
            hint = f"Run `hostctl enable {name}`"
            raise Refused(Failure("it is not enabled on this host", FailureCode.NO_RECORD, name, hint))
        activate_locked(context, record, say)


def activate_locked(context: Context, record: ServiceRecord, say: Callable[[str], None], *, wait: bool = True) -> None:
    """Do the same for a caller that holds the lock. The unit's guard sees to it that the service has room.

    Without `wait` the start is only queued, as it must be for a rank that cannot answer before the others do.
    """
    if wait:
        start_and_prove(context, [record], say)
    else:
        context.systemd.systemctl("reset-failed", "--", record.unit, check=False)
        context.systemd.systemctl("start", "--no-block", "--", record.unit)
