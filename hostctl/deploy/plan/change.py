"""A host's plan as the document that its transaction carries out, with every unit rendered."""

from hostctl.agent.messages.codec import encode
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import is_own
from hostctl.agent.transaction.journal import RETIRE, STARTING
from hostctl.deploy.plan.fleet_plan import FleetPlan, HostPlan
from hostctl.deploy.plan.manifest import has_secrets
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import Step
from hostctl.deploy.units.render import Site, render_guard, render_unit
from hostctl.engines import engine_of
from hostctl.engines.flag_probe import flag_query_for
from hostctl.inventory.model.fleet import DISABLED, ENABLED, Fleet, Service

_SHORTEST_TRIAL_S = 60
_USED_BY_A_UNIT = ("helper", "secrets", "pin_by_index")


def change_for(fleet: Fleet, plans: FleetPlan, plan: HostPlan, request: Request, helper: str) -> Json:
    site = Site(helper, plan.observed["python"], tuple(plan.observed["groups"]))
    loads = [
        s.manifest["start_timeout"] for name in plans.together for s in plans.hosts[name].steps if s.kind in STARTING
    ]
    return {
        "id": request.id,
        "action": request.action,
        "by": request.by,
        "reason": request.reason,
        "generation": plan.observed["generation"],
        "enabled": [service.name for service in plan.host.services.values() if service.enabled],
        "trial_s": max(loads, default=_SHORTEST_TRIAL_S) if plan.host.name in plans.together else 0,
        "steps": [_step(fleet, plan.host.services[step.name], step, request, site) for step in plan.steps],
    }


def _step(fleet: Fleet, service: Service, step: Step, request: Request, site: Site) -> Json:
    seen, old = step.seen, step.seen["record"]
    kept_secrets = (old or {}).get("secrets") if seen["secrets_match"] else None
    secrets = kept_secrets or (f"{service.name}.{request.id[:8]}" if has_secrets(fleet, service) else None)
    manifest = {**step.manifest, "secrets": secrets}
    record = None if step.kind == RETIRE else _record(service, step, manifest, site)
    if record and step.kind in STARTING and is_own(record):
        record["questions"] = encode(flag_query_for(fleet, service))
    retirement = {"reason": request.reason or service.reason, "successor": service.successor, "date": request.date}
    return {
        "kind": step.kind,
        "name": step.name,
        "manifest": manifest,
        "record": record,
        "old": old,
        "old_state": old["state"] if old else ENABLED if seen["running"] or seen["boots"] else DISABLED,
        "new_secrets": secrets is not None and not kept_secrets,
        "keeps_unit": step.keeps_unit,
        "displaces": seen["hand_written"] if record is None or (is_own(record) and not step.keeps_unit) else [],
        "boots": seen["boots"],
        "actual": seen["actual"],
        "changes": list(step.changes),
        "facts": retirement if step.kind == RETIRE else {},
    }


def _record(service: Service, step: Step, manifest: Json, site: Site) -> Json:
    old: Json = step.seen["record"] or {}
    if step.keeps_unit and not (old.get("adopted") and service.enabled):
        return {**old, "state": service.state}
    measured = old.get("memory_mib") if old.get("revision") == manifest["revision"] else None
    record = {**manifest, "helper": [site.python, site.helper], "memory_mib": measured}
    if service.managed and not step.keeps_unit and not step.adopts:
        return {**record, "unit": render_unit(engine_of(service).name, manifest, site)}
    record["guard"] = render_guard(manifest, site)
    if former := {key: old[key] for key in _USED_BY_A_UNIT} if is_own(old or None) else old.get("former"):
        record["former"] = former
    return {**record, "adopted": step.adopts or old["adopted"]} if step.keeps_unit or step.adopts else record


def diffs_of(change: Json, plan: HostPlan) -> list[Json]:
    """For `--diff`. A hand-written unit may hold a secret, so its text is never shown."""
    diffs = []
    for step in change["steps"]:
        before, after = (
            (each or {}).get("unit") or (each or {}).get("guard") or "" for each in (step["old"], step["record"])
        )
        header = f"{plan.host.name}: {step['name']}.service"
        diffs.append({"before_header": header, "after_header": header, "before": before, "after": after})
    return [diff for diff in diffs if diff["before"] != diff["after"]]
