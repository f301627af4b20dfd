"""Starting a service for the monitor, without waiting for another's load and without keeping a change waiting.

It queues a start without the host's lock, which a long load may hold. The planning lock keeps it from crossing a
change that is beginning.
"""

import sys

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.failure import FailureCode
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.monitor.background import run_in_background
from hostctl.agent.services.activate import activate_locked, queue_start
from hostctl.agent.services.kept_off import why_kept_off
from hostctl.agent.state.paths import wanted_unit
from hostctl.agent.state.start_status import last_start
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.lock import IDLE, LONGEST_WAIT_S, host_lock, planning_lock

REVIVAL_UNIT = "hostctl-revive.service"


def revive(context: Context, name: str, *, restart: bool) -> bool:
    """Queue the start, or the restart, of a service that should run. Return False if this is not the moment."""
    with planning_lock(context, wait=False) as is_locked:
        record = _record_if_wanted(context, name, running=restart)
        if not is_locked or record is None:
            return False
        try:
            if not restart and _may_be_crowded_out(context, record):
                run_in_background(context, REVIVAL_UNIT, "make room for a service that is down", "revive", name)
            else:
                queue_start(context, record, restart=restart)
        except AgentError as error:
            print(f"hostctl: {name} could not be started: {error}", file=sys.stderr)
        return True


def revive_command(context: Context, arguments: list[str]) -> int:
    """Idle the on-demand services that have taken a service's room, and queue its start."""
    (name,) = arguments
    with host_lock(context, IDLE, "hostctl", wait_s=LONGEST_WAIT_S):
        if record := _record_if_wanted(context, name, running=False):
            try:
                activate_locked(context, record, print, wait=False)
            except AgentError as error:
                print(f"hostctl: {error}", file=sys.stderr)
    return 0


def _record_if_wanted(context: Context, name: str, *, running: bool) -> ServiceRecord | None:
    """All this is read again, since a change or a stop may have come while the service was being examined."""
    record = read_committed(context.paths).services.get(name)
    if record is None or not record.enabled or why_kept_off(context, record, running=running):
        return None
    marker = wanted_unit(name)
    return record if context.systemd.is_unit_running(marker) else None


def _may_be_crowded_out(context: Context, record: ServiceRecord) -> bool:
    start = last_start(context.paths, record.name)
    if start is None or start.failure is None or start.failure.code is not FailureCode.NO_ROOM:
        return False
    return any(other.wakes_on_request for other in read_committed(context.paths).services.values())
