"""Stopping and starting one unit or container."""

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.holds import Workload
from hostctl.agent.system.containers import ContainerRef, inspect_container
from hostctl.agent.system.programs import run_program


def container_ref(workload: Workload) -> ContainerRef | None:
    """Return None for a unit."""
    if workload.engine and workload.container_id:
        return ContainerRef(workload.engine, workload.container_id, workload.uid)
    return None


def is_running(context: Context, workload: Workload) -> bool:
    container = container_ref(workload)
    if container:
        details = inspect_container(container)
        return details is not None and details.running
    return unit_is_running(context, workload.name, workload.uid)


def unit_is_running(context: Context, name: str, uid: int | None = None) -> bool:
    return context.systemd.is_unit_running(name, uid=uid)


def stop(context: Context, workload: Workload) -> None:
    """Raise AgentError if it still runs afterwards."""
    container = container_ref(workload)
    if container:
        # This may fail and do no harm, since its unit may have stopped it or removed it.
        done = run_program([container.engine, "stop", container.id], uid=workload.uid, check=False)
    else:
        done = context.systemd.systemctl("stop", "--", workload.name, uid=workload.uid, check=False)
        # Some engines end even a clean stop by killing themselves.
        context.systemd.systemctl("reset-failed", "--", workload.name, uid=workload.uid, check=False)
    if is_running(context, workload):
        cause = done.stderr.strip() or "it is running again"
        raise AgentError(f"{workload.label} did not stop: {cause}")


def start(context: Context, workload: Workload) -> None:
    """Raise AgentError if it does not run afterwards."""
    container = container_ref(workload)
    if container:
        run_program([container.engine, "start", container.id], uid=workload.uid)
    else:
        # The starts that the hold refused count towards the unit's start limit.
        context.systemd.systemctl("reset-failed", "--", workload.name, uid=workload.uid, check=False)
        context.systemd.systemctl("start", "--", workload.name, uid=workload.uid)
    # A start that a condition refused exits 0.
    if not is_running(context, workload):
        raise AgentError("it was started, and is not running")
