"""Stopping and starting one unit or container."""

from hostctl.agent.errors import AgentError
from hostctl.agent.holding.free_plan import UNIT_PROPERTIES
from hostctl.agent.holding.workloads import Item
from hostctl.agent.system.containers import inspect
from hostctl.agent.system.programs import run_program
from hostctl.agent.system.systemd import Unit, is_running, show, systemctl


def read_unit(name: str, uid: int | None) -> Unit:
    return show([name], UNIT_PROPERTIES, uid=uid)[name]


def runs(item: Item) -> bool:
    if item.container:
        details = inspect(item.container)
        return bool(details and details.running)
    return is_running(read_unit(item.name, item.uid))


def stop(item: Item) -> None:
    if item.container:
        # Its unit may have stopped it, or removed it.
        done = run_program([item.container.engine, "stop", item.container.id], uid=item.uid, check=False)
    else:
        done = systemctl("stop", "--", item.name, uid=item.uid, check=False)
        # Some engines end even a clean stop by killing themselves.
        systemctl("reset-failed", "--", item.name, uid=item.uid, check=False)
    if runs(item):
        raise AgentError(f"{item.label} did not stop: {done.stderr.strip() or 'it is running again'}")


def start(item: Item, *, wait: bool = True) -> None:
    if item.container:
        run_program([item.container.engine, "start", item.container.id], uid=item.uid)
    else:
        systemctl("reset-failed", "--", item.name, uid=item.uid, check=False)  # Refused starts count towards its limit.
        systemctl("start", *([] if wait else ["--no-block"]), "--", item.name, uid=item.uid)
    if not runs(item):  # A start that a condition refused exits 0.
        raise AgentError("it was started, and is not running")
