"""free-gpu on the host: hold, drain, stop, and wait for the driver."""

import time
from dataclasses import replace
from functools import cache

from hostctl.agent.errors import AgentError, Refused, Unknown
from hostctl.agent.gpus.occupancy import UNKNOWN, Gpu, Tenant, survey
from hostctl.agent.holding import control
from hostctl.agent.holding.free_plan import Plan, Planner
from hostctl.agent.holding.inhibit import change_blocks
from hostctl.agent.holding.kill import terminate
from hostctl.agent.holding.release import wait_for_release, why_not_free
from hostctl.agent.holding.snapshot import Scene, read_scene, recheck_others, record, say
from hostctl.agent.holding.workloads import Item, with_items
from hostctl.agent.protocol import Json
from hostctl.agent.services.drain import drain
from hostctl.agent.state.events import now
from hostctl.agent.state.holds import Hold, save_hold
from hostctl.agent.state.lock import host_lock
from hostctl.agent.state.start_status import forget_start
from hostctl.agent.system.containers import inspect

ACTION = "free-gpu"


def plan_command(request: Json) -> Json:
    scene = read_scene(request)
    plan = _plan(scene)
    loose = [_tenant_json(gpu, tenant) for gpu, tenant in plan.loose]
    return {
        "gpus": [{"name": gpu.name, "hold": gpu.hold and gpu.hold.summary()} for gpu in scene.targets],
        "stop": [item.to_json() for item in plan.stops],
        "kill": loose if request["kill"] else [],
        "leave": [_tenant_json(gpu, tenant) for gpu, tenant in plan.desktop] + ([] if request["kill"] else loose),
        "refusal": _refusal(scene, plan, request["kill"]),
    }


def free_command(request: Json) -> Json:
    with host_lock(ACTION, request["by"]):
        began = time.monotonic()
        scene = read_scene(request)
        plan, names = _plan(scene), [gpu.name for gpu in scene.targets]
        if refusal := _refusal(scene, plan, request["kill"]) or _unapproved(plan, request):
            record(ACTION, request, names, [], outcome="refused", error=refusal)
            raise Refused(refusal)
        try:
            gpus = _free(scene, plan, request)
        except AgentError as error:
            states = [(item, control.runs(item)) for item in plan.stops]
            record(ACTION, request, names, states, outcome="failed", error=str(error))
            raise type(error)(f"{error}\nThe hold stays: `hostctl restore-gpu` brings back what was stopped.") from None
        stopped = [(item, False) for item in plan.stops]
        record(ACTION, request, names, stopped, outcome="done", duration_s=round(time.monotonic() - began, 1))
        return {"gpus": [{"name": gpu.name, "occupied_mib": gpu.card and gpu.card.occupied_mib} for gpu in gpus]}


def _plan(scene: Scene) -> Plan:
    unreadable = [f"{gpu.name}: {gpu.problem}" for gpu in scene.targets if gpu.problem]
    if unreadable or (not scene.targets and scene.survey.problems):
        raise Unknown(f"nothing was stopped. {' '.join(unreadable or scene.survey.problems)}")
    if not scene.targets:
        raise Refused("this host has no GPU.")
    return Planner(scene.services, cache(control.read_unit), cache(inspect)).free(
        scene.targets, list(scene.survey.gpus)
    )


def _refusal(scene: Scene, plan: Plan, kill: bool) -> str | None:
    if kill or not (loose := [tenant for gpu in scene.targets for tenant in plan.in_the_way(gpu)]):
        return None
    named = "; ".join(dict.fromkeys(tenant.describe() for tenant in loose))
    return f"nothing was stopped, since the GPU would still be busy with {named}. End that yourself, or add --kill."


def _unapproved(plan: Plan, request: Json) -> str | None:
    """Only what the user saw in the plan is stopped."""
    ending = {item.key: item.label for item in plan.stops}
    ending |= {_key(tenant): tenant.holder.describe() for _, tenant in plan.loose if request["kill"]}
    if new := [label for key, label in ending.items() if key not in request["approved"]]:
        return f"nothing was stopped, since {', '.join(new)} came after the plan was shown. Run it again."
    return None


def _free(scene: Scene, plan: Plan, request: Json) -> list[Gpu]:
    # The hold comes first: nothing can then start again, and an interrupted run can be restored.
    _place_holds(scene.targets, list(plan.items.values()), request)
    for warning in drain([scene.services[item.name].manifest for item in plan.stops if item.service], say):
        say(warning)
    # Sockets first, or a request would start their service again; containers last, after the units that run them.
    for item in sorted(plan.stops, key=lambda item: (bool(item.container), not item.name.endswith(".socket"))):
        if not item.run_by:
            say(f"stopping {item.label}")
        control.stop(item)
        if item.service:
            forget_start(item.service)
    staying = [tenant for _, tenant in plan.desktop + ([] if request["kill"] else plan.loose)]
    leaving = [tenant.holder for gpu in scene.targets for tenant in gpu.tenants if tenant not in staying]
    if request["kill"]:
        terminate(leaving)  # With those that have outlived their unit or container.
    say("waiting for the driver to give the memory back")
    wait_for_release(scene.targets, leaving, request["timeout_s"])
    after = {gpu.name: gpu for gpu in survey(request["gpus"]).gpus}
    gpus = [after.get(gpu.name) or Gpu(gpu.spec, problem="the driver no longer lists it.") for gpu in scene.targets]
    if reasons := [reason for gpu in gpus if (reason := why_not_free(gpu, leaving))]:
        raise (Unknown if any(gpu.state() == UNKNOWN for gpu in gpus) else AgentError)("\n".join(reasons))
    return gpus


def _place_holds(gpus: list[Gpu], items: list[Item], request: Json) -> None:
    placements = []
    for gpu in gpus:
        old = gpu.hold or Hold(gpu.name, gpu.pci, request["by"], now(), None)
        own = [item for item in items if gpu.name in item.memory_mib]
        save_hold(with_items(replace(old, reason=request["reason"] or old.reason), own))
        placements += [(item, old.gpu) for item in own]
    if change_blocks(add=placements):
        recheck_others(items)


def _tenant_json(gpu: Gpu, tenant: Tenant) -> Json:
    return {"key": _key(tenant), "gpu": gpu.name, "label": tenant.describe()}


def _key(tenant: Tenant) -> str:
    return f"{tenant.holder.pid}@{tenant.holder.started}"
