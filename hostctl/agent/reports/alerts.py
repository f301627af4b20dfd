"""What is wrong with a host's own means of healing and of telling its owner, and which loans are overdue."""

from collections.abc import Iterable

from hostctl.agent.context import Context
from hostctl.agent.messages.events import format_time
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.holds import Hold
from hostctl.agent.state.paths import MONITOR_TIMER
from hostctl.agent.system.files import read_text

_LONGEST_PAUSE_S = 300
# A loan that ends on time takes a round of the monitor, and a borrower may need a moment to save its work.
_LOAN_GRACE_S = 300


def monitor_alerts(context: Context) -> tuple[Failure, ...]:
    """Return each fault with its next step. It looks only at files, since `status` must be quick."""
    paths = context.paths
    alerts = []
    if paths.committed.exists() and not _monitor_seems_alive(context):
        summary = f"its monitor ({MONITOR_TIMER}) is not running, so nothing is healed"
        alerts.append(Failure(summary, hint="Run `hostctl deploy`"))
    if error := read_text(paths.delivery_error):
        alerts.append(Failure(f"messages are waiting to be sent, since {error}", hint="Check hostctl_notify"))
    return tuple(alerts)


def loan_alerts(context: Context, holds: Iterable[Hold]) -> tuple[Failure, ...]:
    """Return a fault for each loan that is well past its time. It kills nothing, so only its owner can end it."""
    limit = format_time(context.clock.time() - _LOAN_GRACE_S)
    alerts = []
    for hold in holds:
        if hold.loan is None or not hold.loan.is_past(limit):
            continue
        summary = f"the loan of {hold.gpu} was to end at {hold.until}, and still waits for the card"
        if hold.stopped:
            summary += f", which keeps {', '.join(hold.stopped)} off"
        alerts.append(Failure(summary, hint="End what uses it, or lend it for longer with `hostctl free-gpu --for`"))
    return tuple(alerts)


def _monitor_seems_alive(context: Context) -> bool:
    if not context.paths.monitor_link.is_symlink():
        return False
    try:
        return context.clock.time() - context.paths.watches.stat().st_mtime < _LONGEST_PAUSE_S
    except FileNotFoundError:
        return True  # The host has only just booted.
