"""One host as the inventory would describe it, with every hand-written engine as `managed: false`."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hostctl.agent.messages.discover import DiscoveredCard, Discovery
from hostctl.engines import engine_named
from hostctl.engines.recognition import recogniser_named
from hostctl.errors import Unreadable
from hostctl.inventory.model.fleet import Gpu, Host
from hostctl.inventory.model.rules import service_faults
from hostctl.onboard.discovery import HandWrittenUnit, HostFiles, discover, read_units
from hostctl.onboard.entries.defaults import shield_entry
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.downloads import cache_on_host
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.preview import draft_problems
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.init import hardware
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.argv import recognise
from hostctl.onboard.parsers.imported import ImportContext, ImportedService
from hostctl.onboard.parsers.proxies import proxy_title
from hostctl.onboard.parsers.unit import is_written_by_hostctl
from hostctl.onboard.parsers.unknown import is_known

_IP_ADDRESS = re.compile(r"[\d.]+|[\da-f:]*:[\da-f:]*")


@dataclass(kw_only=True)
class HostDescription:
    name: str
    hostname: str
    """What the host calls itself, without its domain."""
    tables: Tables
    gpus: dict[str, dict[str, Any]]
    integrated: dict[str, dict[str, Any]]
    """The cards that are built into the CPU, and are left out."""
    mounts: list[str] = field(default_factory=list)
    hf_home: str | None = None
    left_out: list[str] = field(default_factory=list)
    """What looks like an engine and gets no entry, and why."""
    warnings: list[str] = field(default_factory=list)
    proxies: dict[str, str] = field(default_factory=dict)
    """What each unit is that loads models on request, as the gateway could in its place."""


def describe_host(host: Host) -> HostDescription:
    discovery = discover(host)
    if discovery.problems:
        raise Unreadable(f"its GPUs could not be read: {' '.join(discovery.problems)}")
    files = HostFiles(host)
    return files.read_with(lambda context: _describe(host, discovery, context, files))


def _describe(host: Host, discovery: Discovery, context: ImportContext, files: HostFiles) -> HostDescription:
    cards = hardware.name_cards([card for card in discovery.cards if not hardware.is_integrated(card)])
    integrated = hardware.name_cards([card for card in discovery.cards if hardware.is_integrated(card)])
    host = replace(host, gpus={name: _as_gpu(name, card) for name, card in cards.items()})
    description = HostDescription(
        name=host.name,
        hostname=discovery.hostname.partition(".")[0],
        tables=Tables(host),
        gpus={name: hardware.gpu_entry(card) for name, card in cards.items()},
        integrated={name: hardware.gpu_entry(card) for name, card in integrated.items()},
    )
    paths = []
    caches = set()
    for unit in read_units(discovery, context):
        if not unit.engine and not unit.held_mib:
            continue
        if reason := _why_left_out(unit):
            description.left_out.append(f"{unit.name}.service {reason}")
        elif service := unit.engine:
            draft = draft_entry(service, unit.name, context, HostCards.seen(host.gpus, unit.held_mib))
            _add_entry(description.tables, host, unit, _describing_keys(unit, service, draft), draft)
            if (title := proxy_title(service)) and not service.container:
                description.proxies[unit.name] = title
            description.warnings += _warnings(unit, service, draft)
            paths += [entry["path"] for entry in (draft.runtime, draft.model) if "path" in entry]
            cache = cache_on_host(service) or ""
            if "hf" in draft.model and cache.startswith("/") and is_known(cache):
                caches.add(cache.removesuffix("/hub"))
    description.hf_home = _shared_cache(caches)
    description.mounts = hardware.mounts_under([files.real_path(path) for path in (*paths, *caches)], discovery.mounts)
    description.left_out += dict.fromkeys(_without_a_system_unit(host, discovery))
    if not discovery.root:
        description.warnings.append("it was read without root, so services may be missing; -K gives sudo's password")
    return description


def _as_gpu(name: str, card: DiscoveredCard) -> Gpu:
    return Gpu(name=name, vendor=card.vendor, pci=card.pci, uuid=card.uuid)


def _shared_cache(caches: set[str]) -> str | None:
    """One in a home folder will not do: hostctl's services run as a user who cannot enter it."""
    shared = [cache for cache in caches if not cache.startswith(("/home/", "/root/"))]
    return shared[0] if len(shared) == 1 else None


def _why_left_out(unit: HandWrittenUnit) -> str | None:
    if any(is_written_by_hostctl(text) for text in unit.file.texts):
        return "was written by hostctl, from another inventory: copy its entry from there"
    if not unit.engine:
        return "holds a GPU, and is no engine that hostctl knows: list it with managed: false to let hostctl stop it"
    if unit.facts.transient:
        return "comes from systemd-run, and is gone once it stops: paste its command into `hostctl import -`"
    if any(service_faults(unit.name, {"managed": False})):
        return "has a name that an inventory cannot hold: rename it"
    return None


def _state(unit: HandWrittenUnit) -> str:
    return "enabled" if unit.facts.running else "disabled"


def _describing_keys(unit: HandWrittenUnit, service: ImportedService, draft: Draft) -> dict[str, Any]:
    """Return only what tells hostctl where the service is and what it needs. Its unit decides the rest."""
    keys = {"gpus": draft.service["gpus"]}
    endpoint = unit.endpoint_keys(draft.service)
    is_headless = recogniser_named(service.engine).is_headless(service.args or ())
    if isinstance(endpoint.get("port"), int) and not is_headless:
        keys |= endpoint
    if "args" in draft.service and engine_named(draft.runtime["engine"]).serves_a_model:
        keys["args"] = draft.service["args"]
    has_api_key = any("key" in reference.variable for reference in draft.references)
    if has_api_key and "listen" in keys:
        keys["ignore"] = ["open-endpoint"]
    return keys


def _add_entry(tables: Tables, host: Host, unit: HandWrittenUnit, keys: dict[str, Any], draft: Draft) -> None:
    """The entry names a runtime and a model only if they are certain, and valid."""
    first_keys = {"state": _state(unit), "managed": False}
    model = {key: value for key, value in draft.model.items() if key != "hf_home"}
    described = replace(draft, service=keys, model=model)
    has_placeholder = any("/path/to/" in entry.get("path", "") for entry in (draft.runtime, draft.model))
    if not (draft.unplaced or has_placeholder or described.unknowns or draft_problems(described, host)):
        tables.add(described, **first_keys)
        return
    certain = ["gpus"]
    if _IP_ADDRESS.fullmatch(keys.get("listen", "127.0.0.1")):
        certain += ["port", "listen", "ignore"]
    tables.services[unit.name] = shield_entry(first_keys | {key: keys[key] for key in certain if key in keys}, host)


def _warnings(unit: HandWrittenUnit, service: ImportedService, draft: Draft) -> Iterator[str]:
    facts = unit.facts
    if facts.switchable and facts.running and not facts.boots:
        yield f"{unit.name} runs, but does not start at boot; as enabled, a deploy switches that on"
    if facts.switchable and facts.boots and not facts.running:
        yield f"{unit.name} is stopped, but starts at boot; as disabled, a deploy switches that off"
    doubts = [doubt for doubt in draft.gpu_doubts if is_known(doubt)]
    for doubt in report.printable(doubts, service):
        yield f"{unit.name}: {doubt}"


def _without_a_system_unit(host: Host, discovery: Discovery) -> Iterator[str]:
    """Yield a line for each engine that hostctl could not start or stop as it is."""
    for path in discovery.other_files:
        name, suffix = posixpath.splitext(posixpath.basename(path))
        if name.endswith("@"):
            yield f"{path} is a template with no instance: `hostctl import` makes a service of it"
        elif suffix == ".service":
            yield f"{path} is a user's unit: `hostctl adopt {host.name}/{name}` takes it over"
        else:
            yield f"{path} is a user's unit: `hostctl import` makes a service of it"
    for process in discovery.processes:
        service = recognise(process.argv)
        if service is None:
            continue
        title = proxy_title(service)
        if title and (process.is_in_container or not process.unit):
            command = f"hostctl import FILE --write --host {host.name}"
            yield f"{title} runs as {process.owner}: `{command}` moves the models of its file behind the gateway"
        elif not process.unit and not process.is_in_user_unit:
            source = "its Compose file or command" if process.is_in_container else "its command"
            yield f"{service.engine} runs as {process.owner}, with no system unit: `hostctl import` {source}"
