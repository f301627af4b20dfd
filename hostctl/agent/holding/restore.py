"""restore-gpu on the host: end the hold, and start what it stopped."""

from hostctl.agent.errors import AgentError, Refused, Unknown
from hostctl.agent.holding import control
from hostctl.agent.holding.inhibit import change_blocks
from hostctl.agent.holding.restore_plan import Comeback, lack_of_room, plan_comeback
from hostctl.agent.holding.snapshot import Scene, read_scene, recheck_others, record, say
from hostctl.agent.holding.workloads import Item, items_of, with_items
from hostctl.agent.protocol import Json
from hostctl.agent.services.lifecycle import start_and_prove
from hostctl.agent.state.holds import Hold, hold_path, read_holds, save_hold
from hostctl.agent.state.lock import host_lock
from hostctl.agent.system.files import remove
from hostctl.agent.system.processes import user_name

ACTION = "restore-gpu"


def plan_command(request: Json) -> Json:
    scene = read_scene(request)
    ending, comeback = _plan(scene, request)
    return {
        "holds": [{"gpu": hold.gpu, **hold.summary()} for hold in ending],
        "start": [item.to_json() for item in comeback.start],
        "stay": [{**item.to_json(), "why": why} for item, why in comeback.stay]
        + [{**item.to_json(), "why": f"it also needs {hold.gpu}, which stays held"} for item, hold in comeback.wait],
    }


def restore_command(request: Json) -> Json:
    with host_lock(ACTION, request["by"]):
        scene = read_scene(request)
        ending, comeback = _plan(scene, request)
        _end_holds(ending, comeback)
        # Sockets first: one cannot start once its service runs. A unit brings back its own container.
        starting = sorted((item for item in comeback.start if not item.run_by), key=lambda i: ".socket" not in i.name)
        failures = {item.key: failure for item in starting if (failure := _start(item, scene))}
        names = [hold.gpu for hold in ending]
        started = [(item, True) for item in starting if item.key not in failures]
        record(ACTION, request, names, started, outcome="done")
        for item in starting:
            if item.key in failures:
                record(ACTION, request, names, [(item, False)], outcome="failed", error=failures[item.key])
        if failures:
            raise AgentError("\n".join(["the hold has ended, but not everything came back.", *failures.values()]))
        return {"idle": _enabled_and_idle(scene, comeback)}


def _plan(scene: Scene, request: Json) -> tuple[list[Hold], Comeback]:
    holds = read_holds()
    # A host's name stands for all its holds, those on a card that has gone or is undeclared too.
    ending = [gpu.hold for gpu in scene.targets if gpu.hold] if request["targets"] else list(holds.values())
    staying = {gpu.name: gpu.hold for gpu in scene.survey.gpus if gpu.hold and gpu.hold not in ending}
    comeback = plan_comeback(ending, staying, scene.services, request["start"])
    careful = [item for item in comeback.start if not _ignores_holders(item, scene) and not _is_back(item)]
    for gpu in scene.survey.gpus:
        if gpu.problem and any(gpu.name in item.memory_mib for item in comeback.start):
            raise Unknown(f"the hold stays. {gpu.name}: {gpu.problem} To end it all the same, add --no-start.")
        if lack := lack_of_room(gpu, careful):
            raise Refused(f"the hold stays: {lack}. Wait until that has gone, or end the hold with --no-start.")
    return ending, comeback


def _is_back(item: Item) -> bool:
    try:
        return control.runs(item)
    except AgentError:
        return False  # Its user has logged out, say. Its start will report that, and keep no other from starting.


def _ignores_holders(item: Item, scene: Scene) -> bool:
    service = scene.services.get(item.name)
    return bool(service and "foreign-holder" in service.manifest["ignore"])


def _end_holds(ending: list[Hold], comeback: Comeback) -> None:
    """A hold's file goes last, so that an interrupted run can be repeated."""
    for item, hold in comeback.wait:
        save_hold(with_items(read_holds()[hold.gpu], [item]))
    reloaded = change_blocks(
        add=[(item, hold.gpu) for item, hold in comeback.wait],
        remove=[(item, hold.gpu) for hold in ending for item in items_of(hold)],
    )
    for hold in ending:
        remove(hold_path(hold.gpu))
    if reloaded:
        recheck_others([])


def _start(item: Item, scene: Scene) -> str | None:
    """Why it failed, if it did."""
    service = scene.services.get(item.name) if item.service else None
    say(f"starting {item.label}")
    try:
        if service and service.manifest["pipeline"]:
            control.start(item, wait=False)  # It cannot answer before the other members do.
        elif service:
            start_and_prove([service.manifest], say)
        else:
            control.start(item)
    except AgentError as error:
        return str(error) if service else f"{item.label}: {error}. See `{_log_command(item)}`."
    return None


def _log_command(item: Item) -> str:
    if item.container:
        return f"{item.engine} logs {item.name}"
    return (
        f"journalctl -u {item.name}"
        if item.uid is None
        else f"sudo -iu {user_name(item.uid)} journalctl --user -u {item.name}"
    )


def _enabled_and_idle(scene: Scene, comeback: Comeback) -> list[str]:
    """Services that were not running when the hold began, such as those enabled since."""
    handled = {item.name for item in comeback.start} | {item.name for item, _ in comeback.stay + comeback.wait}
    freed = {gpu.name for gpu in scene.targets if gpu.hold}
    return [
        service.name
        for unit, service in scene.services.items()
        if service.wanted == "enabled"
        and unit not in handled
        and freed & {*service.gpus}
        and not control.runs(Item(unit))
    ]
