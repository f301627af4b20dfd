"""A service's part of its note, and the note's properties."""

import math
from collections.abc import Iterator
from datetime import date
from itertools import chain

from hostctl.agent.redact import mask_likely_secrets
from hostctl.history.wiki import benchmarks, event_table, layout, usage
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.host_page import gib, gpu_names
from hostctl.history.wiki.markdown import code, facts, fence, paragraphs, section, text
from hostctl.history.wiki.properties import Properties, Value
from hostctl.history.wiki.timeline import ServiceHistory, ServiceKey
from hostctl.inventory.model.fleet import Model, Runtime, Service


def body(context: WikiContext, key: ServiceKey) -> str:
    service = context.service(key)
    history = context.history(key)
    has_own_note = context.has_own_note(key)
    level = 2 if has_own_note else 3
    rows = list(_state(context, key))
    if service:
        rows += _settings(context, service)
    return paragraphs(
        None if has_own_note else f"## {text(layout.default_title(key))}",
        context.fleet_links(),
        facts(rows),
        *(f"> [!note]\n> {remark}" for remark in _remarks(context, key)),
        _usage(context, service, level) if service else None,
        section(level, "Benchmarks", benchmarks.service_section(context, key, level)),
        section(level, "History", event_table.service_history(context, key)),
        section(level, "Archived unit", _archived_unit(history) if context.is_past(key) else None),
    )


def _archived_unit(history: ServiceHistory) -> str | None:
    for event in reversed(history.events):
        if event.unit:
            return fence(event.unit, "ini")
    return None


def _usage(context: WikiContext, service: Service, level: int) -> str:
    return paragraphs(
        section(level, "Command", usage.command(context.fleet, service)),
        section(level, "Try it", usage.example(context.fleet, service)),
        section(level, "Conflicts", _conflicts(context, service)),
    )


def _state(context: WikiContext, key: ServiceKey) -> Iterator[tuple[str, str | None]]:
    yield "Wanted", context.wanted(key)
    yield "Starts", _starts(context.service(key))
    yield "Recorded", context.recorded_since(key)
    yield "Host", context.host_link(key.host)
    yield "GPUs", gpu_names(context, key)
    yield "Memory at its last start", _memory(context.history(key))
    yield "URL", code(context.url(key) or "")
    earlier = [other for other, successor in context.successors.items() if successor == key]
    yield "Replaces", context.service_links(earlier, key.host)


def _starts(service: Service | None) -> str | None:
    if service is None or not service.on_demand:
        return None
    if math.isinf(service.idle_timeout):
        return "on demand, and stays until another needs its room"
    return f"on demand, and is idle {service.idle_timeout / 60:.3g} min after its last request"


def _memory(history: ServiceHistory) -> str:
    if history.started is None:
        return ""
    held = history.started.memory_mib or {}
    return ", ".join(f"{gib(mib)} on {text(gpu)}" for gpu, mib in held.items() if isinstance(mib, int))


def _settings(context: WikiContext, service: Service) -> Iterator[tuple[str, str | None]]:
    yield "Model", _model(service.model) if service.model else None
    yield "Runtime", _runtime(service.runtime) if service.runtime else None
    unit = code(f"{service.name}.service")
    yield "Unit", unit if service.managed else f"{unit}, hand-written"
    if service.extends:
        yield "Extends", context.service_link(ServiceKey(service.host, service.extends))
    variants = [s for s in context.fleet.hosts[service.host].services.values() if s.extends == service.name]
    yield "Extended by", context.service_links((ServiceKey(s.host, s.name) for s in variants), service.host)
    if service.pipeline:
        others = [ServiceKey(s.host, s.name) for s in context.fleet.members(service) if s.label != service.label]
        place = f"rank {service.pipeline.rank} of {text(service.pipeline.name)}"
        if others:
            place += f", with {context.service_links(others, service.host)}"
        yield "Pipeline", place


def _model(model: Model) -> str:
    details = [code(part) for part in (model.hf, model.file, model.quant, model.path) if part]
    if model.revision:
        details.append(f"revision {code(model.revision)}")
    if model.format:
        details.append(model.format)
    if model.size:
        details.append(gib(model.size))
    return f"{text(model.name)}: {', '.join(details)}"


def _runtime(runtime: Runtime) -> str:
    source = runtime.path or runtime.pip or runtime.git or runtime.image
    pin = runtime.ref or runtime.version
    details = []
    if runtime.engine != runtime.name:
        details.append(runtime.engine)
    if source:
        details.append(code(mask_likely_secrets(source)))
    if pin:
        details.append(f"pinned at {code(pin)}")
    if runtime.container_engine:
        details.append(runtime.container_engine)
    return f"{text(runtime.name)}: {', '.join(details)}"


def _remarks(context: WikiContext, key: ServiceKey) -> Iterator[str]:
    """Yield a sentence for each difference between what is wanted and what happened."""
    service = context.service(key)
    history = context.history(key)
    attempt = next((event for event in reversed(history.events) if event.action not in ("note", "bench")), None)
    if attempt and attempt.action == "down":
        yield f"Its host found it **down** on {attempt.day}. See its history."
    elif attempt and attempt.outcome != "done":
        outcome = text(attempt.outcome.replace("-", " "))
        yield f"The last attempt, {code(attempt.action)} on {attempt.day}, ended as **{outcome}**. See its history."
    if service is None:
        if history.running:
            yield "It has left the inventory, but the record shows it still running. Put it back and retire it."
    elif history.running and service.state == "disabled":
        yield "It is disabled in the inventory, but the record shows it still running. `hostctl deploy` stops it."
    elif (
        context.is_available(key)
        and history.started
        and usage.differs(context.fleet, service, history.started.revision)
    ):
        yield "The inventory has changed since it started: what is below is not what runs until `hostctl deploy`."


def _conflicts(context: WikiContext, service: Service) -> str:
    if service.state == "retired":
        return ""
    lines = []
    for name, why in usage.conflicts(context.fleet, service).items():
        key = ServiceKey(service.host, name)
        lines.append(f"- {context.service_link(key)} ({context.wanted(key)}): {text(why)}")
    return "\n".join(lines) or "None."


def properties(context: WikiContext, keys: list[ServiceKey]) -> Properties:
    """Return a note's properties. Several services keep what they agree on, as a property has only one type."""
    first, *others = (_properties(context, key) for key in keys)
    shared: dict[str, Value] = {}
    for name, value in first.items():
        values = [value, *(other.get(name) for other in others)]
        if isinstance(value, list):
            lists = [items for items in values if isinstance(items, list)]
            shared[name] = list(dict.fromkeys(chain.from_iterable(lists)))
        elif all(other == value for other in values):
            shared[name] = value
        elif name in ("hostctl_state", "hostctl_recorded"):
            shared[name] = "mixed"
    return shared


def _properties(context: WikiContext, key: ServiceKey) -> dict[str, Value]:
    service = context.service(key)
    history = context.history(key)
    successor = context.successor_link(key) if context.is_past(key) else None
    known: dict[str, Value | None] = {
        "type": "service",
        "services": [key.name],
        "host": context.host_link(key.host),
        "state": service.state if service else "removed",
        "recorded": context.recorded(key),
        "gpus": context.gpus(key),
        "engine": service.runtime.engine if service and service.runtime else None,
        "model": service.model.name if service and service.model else None,
        "url": context.url(key),
        "last_event": date.fromisoformat(history.events[-1].day) if history.events else None,
        "retired": date.fromisoformat(history.retirement.day) if history.retirement and context.is_past(key) else None,
        "successor": successor,
    }
    return {f"hostctl_{name}": value for name, value in known.items() if value is not None}
