"""The monitor's duty to keep a hold: what the hold stopped is stopped again if it comes back, as by `docker start`."""

import sys

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.holds import Workload
from hostctl.agent.monitor.background import run_in_background
from hostctl.agent.state.holds import read_holds

HOLD_UNIT = "hostctl-hold.service"
_LOCK_WAIT_S = 600


def watch_holds(context: Context) -> None:
    if _returned_workloads(context):
        run_in_background(context, HOLD_UNIT, "stop what has come back onto a held GPU", "keep-holds")


def keep_holds_command(context: Context, arguments: list[str]) -> int:
    from hostctl.agent.gpus.freeing import control
    from hostctl.agent.transaction.lock import host_lock

    # Under the lock no hold can end, so this never stops what `restore-gpu` has just started.
    with host_lock(context, "keeping a hold", "hostctl", wait_s=_LOCK_WAIT_S):
        for workload in _returned_workloads(context):
            print(f"hostctl: stopping {workload.label} again, since its GPU is held", flush=True)
            try:
                control.stop(context, workload)
            except AgentError as error:
                print(f"hostctl: {error}", file=sys.stderr)
    return 0


def _returned_workloads(context: Context) -> list[Workload]:
    """Return what a hold has stopped, and is running. Whatever else has taken the GPU is left alone."""
    stopped = {}
    for hold in read_holds(context.paths).values():
        for workload in hold.workloads:
            # What bears the name of something that ceased to exist is not that thing. A guard keeps its own unit off.
            if workload.running and workload.lasting and not (workload.follows or workload.managed):
                stopped[workload.key] = workload
    return [workload for workload in stopped.values() if _is_running(context, workload)]


def _is_running(context: Context, workload: Workload) -> bool:
    # A host with no hold is spared this import.
    from hostctl.agent.gpus.freeing import control

    try:
        return control.is_running(context, workload)
    except AgentError:
        return False  # Its user may have logged out, or its container engine may be stopped.
