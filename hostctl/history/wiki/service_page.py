"""A service's part of its note, and the note's properties."""

from collections.abc import Iterator
from datetime import date

from hostctl.agent.redact import by_look
from hostctl.history.wiki import benchmarks, event_table, layout, usage
from hostctl.history.wiki.context import Site
from hostctl.history.wiki.host_page import gib, gpu_names
from hostctl.history.wiki.markdown import code, facts, fence, paragraphs, section, text
from hostctl.history.wiki.properties import Properties, Value
from hostctl.history.wiki.timeline import Key, Life
from hostctl.inventory.model.fleet import Model, Runtime, Service


def body(site: Site, key: Key) -> str:
    service, life, own = site.service(key), site.story.life(key), site.has_own_note(key)
    level = 2 if own else 3
    archived = next((event for event in reversed(life.events) if event.unit), None) if site.is_past(key) else None
    return paragraphs(
        None if own else f"## {text(layout.default_title(key))}",
        site.fleet_links(),
        facts([*_state(site, key), *(_settings(site, service) if service else ())]),
        *(f"> [!note]\n> {remark}" for remark in _remarks(site, key)),
        _use(site, service, level) if service else None,
        section(level, "Benchmarks", benchmarks.of_service(site, key, level)),
        section(level, "History", event_table.of_service(life.events) or "Nothing is recorded yet."),
        section(level, "Archived unit", archived and fence(archived.unit or "", "ini")),
    )


def _use(site: Site, service: Service, level: int) -> str:
    return paragraphs(
        section(level, "Command", usage.command(site.fleet, service)),
        section(level, "Try it", usage.example(site.fleet, service)),
        section(level, "Conflicts", _conflicts(site, service)),
    )


def _state(site: Site, key: Key) -> Iterator[tuple[str, str | None]]:
    life, url = site.story.life(key), site.url(key)
    yield "Wanted", site.wanted(key)
    yield "Recorded", site.recorded_since(key)
    yield "Host", site.host_link(key.host)
    yield "GPUs", gpu_names(site, key)
    yield "Memory at its last start", _memory(life)
    yield "URL", url and code(url)
    earlier = [k for k, name in site.successors.items() if name == key]
    yield "Replaces", site.service_links(earlier, key.host)


def _memory(life: Life) -> str:
    held = (life.started and life.started.memory_mib) or {}
    return ", ".join(f"{gib(mib)} on {text(gpu)}" for gpu, mib in held.items() if isinstance(mib, int))


def _settings(site: Site, service: Service) -> Iterator[tuple[str, str | None]]:
    yield "Model", _model(service.model) if service.model else None
    yield "Runtime", _runtime(service.runtime) if service.runtime else None
    yield "Unit", code(f"{service.name}.service") + ("" if service.managed else ", hand-written")
    if service.extends:
        yield "Extends", site.service_link(Key(service.host, service.extends))
    variants = [s for s in site.fleet.hosts[service.host].services.values() if s.extends == service.name]
    yield "Extended by", site.service_links((Key(s.host, s.name) for s in variants), service.host)
    if service.pipeline:
        others = [Key(s.host, s.name) for s in site.fleet.members(service) if s.label != service.label]
        place = f"rank {service.pipeline.rank} of {text(service.pipeline.name)}"
        yield "Pipeline", place + (f", with {site.service_links(others, service.host)}" if others else "")


def _model(model: Model) -> str:
    source = [code(part) for part in (model.hf, model.file, model.path) if part]
    details = [model.revision and f"revision {code(model.revision)}", model.format, model.size and gib(model.size)]
    return f"{text(model.name)}: {', '.join(source + [detail for detail in details if detail])}"


def _runtime(runtime: Runtime) -> str:
    source = code(by_look(runtime.path or runtime.pip or runtime.git or runtime.image or ""))
    pin = runtime.ref or runtime.version
    engine = runtime.engine if runtime.engine != runtime.name else None
    details = [engine, source, pin and f"pinned at {code(pin)}", runtime.container_engine]
    return f"{text(runtime.name)}: {', '.join(detail for detail in details if detail)}"


def _remarks(site: Site, key: Key) -> Iterator[str]:
    """Where what is wanted and what happened part ways."""
    service, life = site.service(key), site.story.life(key)
    attempt = next((event for event in reversed(life.events) if event.action not in ("note", "bench")), None)
    if attempt and attempt.outcome != "done":
        outcome = text(attempt.outcome.replace("-", " "))
        yield f"The last attempt, {code(attempt.action)} on {attempt.day}, ended as **{outcome}**. See its history."
    if service is None:
        if life.running:
            yield "It has left the inventory, but the record shows it still running. Put it back and retire it."
    elif life.running and service.state == "disabled":
        yield "It is disabled in the inventory, but the record shows it still running. `hostctl deploy` stops it."
    elif life.running and life.started and usage.differs(site.fleet, service, life.started.revision):
        yield "The inventory has changed since it started: what is below is not what runs until `hostctl deploy`."


def _conflicts(site: Site, service: Service) -> str:
    if service.state == "retired":
        return ""
    lines = [
        f"- {site.service_link(Key(service.host, name))} ({site.wanted(Key(service.host, name))}): {text(why)}"
        for name, why in usage.conflicts(site.fleet, service).items()
    ]
    return "\n".join(lines) or "None."


def properties(site: Site, keys: list[Key]) -> Properties:
    """A property has one type across a vault, so a note of several services keeps only what they agree on."""
    first, *others = (_properties(site, key) for key in keys)
    shared: dict[str, Value] = {}
    for name, value in first.items():
        values = [value, *(other.get(name) for other in others)]
        if isinstance(value, list):
            shared[name] = list(dict.fromkeys(item for items in values if isinstance(items, list) for item in items))
        elif all(other == value for other in values):
            shared[name] = value
        elif name in ("hostctl_state", "hostctl_recorded"):
            shared[name] = "mixed"
    return shared


def _properties(site: Site, key: Key) -> dict[str, Value]:
    service, life = site.service(key), site.story.life(key)
    successor = site.successor_link(key) if site.is_past(key) else None
    known: dict[str, Value | None] = {
        "type": "service",
        "services": [key.name],
        "host": site.host_link(key.host),
        "state": service.state if service else "removed",
        "recorded": site.recorded(key),
        "gpus": site.gpus(key),
        "engine": service.runtime.engine if service and service.runtime else None,
        "model": service.model.name if service and service.model else None,
        "url": site.url(key),
        "last_event": date.fromisoformat(life.events[-1].day) if life.events else None,
        "retired": date.fromisoformat(life.retirement.day) if life.retirement and site.is_past(key) else None,
        "successor": successor,
    }
    return {f"hostctl_{name}": value for name, value in known.items() if value is not None}
