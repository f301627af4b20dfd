"""One round of the monitor: each of its duties in turn."""

import sys
from collections.abc import Callable

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.monitor.healing import heal_services
from hostctl.agent.monitor.holds import watch_holds
from hostctl.agent.monitor.loans import watch_loans
from hostctl.agent.monitor.outbox import start_delivery
from hostctl.agent.monitor.snapshots import refresh_snapshot
from hostctl.agent.monitor.trials import watch_trials

# A duty must cost next to nothing while it has nothing to do, imports included, and must not wait for a lock or a load.
# What takes long goes into a unit of its own, through `background.run_in_background`.
DUTIES: tuple[Callable[[Context], None], ...] = (
    heal_services,
    watch_holds,
    watch_loans,
    watch_trials,
    start_delivery,
    refresh_snapshot,
)


def monitor_command(context: Context, arguments: list[str]) -> int:
    """Do every duty. One that fails keeps no other from being done."""
    status = 0
    for duty in DUTIES:
        try:
            duty(context)
        except (AgentError, OSError) as error:
            print(f"hostctl: {duty.__name__} failed: {error}", file=sys.stderr)
            status = 1
    return status
