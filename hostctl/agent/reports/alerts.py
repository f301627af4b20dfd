"""What is wrong with a host's own means of healing and of telling its owner."""

from hostctl.agent.context import Context
from hostctl.agent.messages.failure import Failure
from hostctl.agent.state.paths import MONITOR_TIMER
from hostctl.agent.system.files import read_text

_LONGEST_PAUSE_S = 300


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


def _monitor_seems_alive(context: Context) -> bool:
    if not context.paths.monitor_link.is_symlink():
        return False
    try:
        return context.clock.time() - context.paths.watches.stat().st_mtime < _LONGEST_PAUSE_S
    except FileNotFoundError:
        return True  # The host has only just booted.
