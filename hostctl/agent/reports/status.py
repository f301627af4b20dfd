"""The host's part of `hostctl status`. It only reads."""

import os
from dataclasses import asdict

from hostctl.agent.errors import AgentError
from hostctl.agent.gpus.assignments import Assignment, assignments
from hostctl.agent.gpus.drivers import Card
from hostctl.agent.gpus.occupancy import FREE, UNKNOWN, Gpu, Tenant, survey
from hostctl.agent.protocol import Json
from hostctl.agent.state.events import last_event_id
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.lock import recent_changes
from hostctl.agent.state.store import host_port, records_in_force

_SHOWN = ("actual", "drift", "uptime_s", "timing", "remarks")
_UNSEEN = "other users' containers and Vulkan clients may be missing"


def status_command(request: Json) -> Json:
    """`services` are manifests, or None where there is no inventory."""
    found, has_inventory = survey(request["gpus"]), request["services"] is not None
    problems, notes = list(found.problems), []
    try:
        records = records_in_force()
        manifests = request["services"] if has_inventory else list(records.values())
        seen = _observe(manifests) if manifests or records else {}
        changes = recent_changes()
    except AgentError as error:
        records, manifests, seen, changes = {}, request["services"] or [], {}, {}
        problems.append(str(error))
    services = assignments(manifests, records, found.gpus).values()
    gpus = [
        gpu_json(gpu, tuple(seen.get(each.name, {}).get("running") for each in services if gpu.name in each.gpus))
        for gpu in found.gpus
    ]
    root_sees_more = os.geteuid() != 0 and (bool(problems) or any(map(_hides_from_users, found.gpus)))
    if os.geteuid() and has_inventory:
        problems.append(f"no root, as sudo is missing or wants a password (give it with -K): {_UNSEEN}.")
        gpus = [{**gpu, "state": UNKNOWN} if gpu["state"] == FREE else gpu for gpu in gpus]
    elif root_sees_more:
        notes.append(f"read without root (-K asks for sudo's password): {_UNSEEN}.")
    listed = [service_json(service, seen.get(service.name)) for service in services]
    running = {name: {"running": each["running"]} for name, each in seen.items()}
    news = {**changes, "last_event": last_event_id(), "services": running} if any(changes.values()) else None
    found_out = {"gpus": gpus, "services": listed, "problems": problems, "notes": notes}
    return {**found_out, "news": news, "root_sees_more": root_sees_more}


def _observe(manifests: list[Json]) -> dict[str, Json]:
    from hostctl.agent.services.observe import (
        observe_services,  # Its HTTP client takes longer to import than a GPU does to read.
    )

    return observe_services(manifests, read_holds())


def _hides_from_users(gpu: Gpu) -> bool:
    """Only root may read other users' fdinfo and containers, or their processes where /proc has hidepid."""
    hidden = any(tenant.owner.container or tenant.holder.name is None for tenant in gpu.tenants)
    return hidden or gpu.problem is not None or gpu.spec["vendor"] == "amd"


def gpu_json(gpu: Gpu, assigned: tuple[bool | None, ...] = ()) -> Json:
    card = gpu.card or Card(gpu.spec["vendor"], gpu.spec["pci"], uuid=gpu.spec["uuid"], unified=gpu.spec["unified"])
    facts, state = asdict(card), gpu.state(assigned)
    unsized = gpu.card and card.occupied_mib is None and state == UNKNOWN
    return {
        "name": gpu.name,
        "declared": gpu.declared,
        **{key: facts[key] for key in ("vendor", "model", "arch", "pci", "uuid", "unified")},
        "state": state,
        "problem": gpu.problem or ("the driver does not say how much its processes hold." if unsized else None),
        "hold": gpu.hold and gpu.hold.summary(),
        "memory_total_mib": card.total_mib,
        "memory_used_mib": card.used_mib,
        "memory_unattributed_mib": card.unattributed_mib,
        "temperature_c": card.temperature_c,
        "power_w": card.power_w,
        "holders": [_holder_json(tenant) for tenant in gpu.tenants],
    }


def service_json(service: Assignment, seen: Json | None) -> Json:
    shown = seen or {"actual": UNKNOWN, "drift": None, "remarks": [], "orphan": False}
    return {
        **{key: service.manifest[key] for key in ("name", "managed", "listen")},
        "port": host_port(service.manifest),
        "gpus": list(service.gpus),
        "wanted": None if shown["orphan"] else service.wanted,
        **{key: shown.get(key) for key in _SHOWN},
    }


def _holder_json(tenant: Tenant) -> Json:
    holder, owner = tenant.holder, tenant.owner
    return {
        "pid": holder.pid,
        "name": holder.name,
        "user": holder.user,
        "memory_mib": holder.memory_mib,
        "kind": owner.kind,
        "unit": owner.unit,
        "container": owner.container_name,
        "owner": owner.describe(),
        "desktop": tenant.desktop,
    }
