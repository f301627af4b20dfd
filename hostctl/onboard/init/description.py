"""One host as the inventory would describe it, with every hand-written engine as `managed: false`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hostctl.agent.protocol import Json
from hostctl.errors import Unreadable
from hostctl.inventory.model.fleet import DISABLED, ENABLED, Gpu, Host
from hostctl.inventory.model.rules import service_faults
from hostctl.onboard.discovery import HostFiles, Unit, discover, units_of
from hostctl.onboard.entries import hardware
from hostctl.onboard.entries import paths as places
from hostctl.onboard.entries.devices import Cards
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.preview import faults_of
from hostctl.onboard.entries.service import draft_of
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.argv import engine_of
from hostctl.onboard.parsers.imported import ImportContext, ImportedService
from hostctl.onboard.parsers.unit import is_hostctls
from hostctl.onboard.parsers.unknown import is_known

_DESCRIBING_KEYS = ("gpus", "args")


@dataclass
class Description:
    name: str
    hostname: str
    tables: Tables
    gpus: dict[str, dict[str, Any]]
    integrated: dict[str, dict[str, Any]]
    mounts: list[str] = field(default_factory=list)
    hf_home: str | None = None
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def describe(host: Host) -> Description:
    reply, files = discover(host), HostFiles(host)
    if reply["problems"]:
        raise Unreadable(f"its GPUs could not be read: {' '.join(reply['problems'])}")
    return files.settled(lambda around: description_of(host, reply, around, files))


def description_of(host: Host, reply: Json, around: ImportContext, files: HostFiles) -> Description:
    cards = hardware.named_cards([card for card in reply["cards"] if not hardware.is_integrated(card)])
    integrated = hardware.named_cards([card for card in reply["cards"] if hardware.is_integrated(card)])
    gpus = {name: Gpu(name=name, vendor=c["vendor"], pci=c["pci"], uuid=c["uuid"]) for name, c in cards.items()}
    host = replace(host, gpus=gpus)
    listed, unlisted = ({name: hardware.gpu_entry(card) for name, card in each.items()} for each in (cards, integrated))
    description = Description(host.name, reply["hostname"].partition(".")[0], Tables(host), listed, unlisted)
    paths, caches = [], set()
    for unit in units_of(reply, around):
        if reason := _why_not(unit):
            description.left_out += [f"{unit.name}.service {reason}"] * bool(unit.engine or unit.held)
        elif found := unit.engine:
            draft = draft_of(found, unit.name, around, Cards.seen(gpus, unit.held))
            _add(description, unit, found, draft, host)
            caches |= {places.hub_cache(found, unit.facts["home"])} if "hf" in draft.model else set()
            paths += [draft.runtime.get("path", ""), draft.model.get("path", ""), *filter(None, caches)]
    # hostctl downloads as root, and its services run as a user who cannot enter another's home.
    shared = [cache for cache in caches if cache and not cache.startswith(("/home/", "/root/"))]
    description.hf_home = shared[0] if len(shared) == 1 else None
    description.mounts = hardware.mounts_under([files.real_path(path) for path in paths], reply["mounts"])
    description.left_out += dict.fromkeys(_without_a_unit(reply))
    if not reply["root"]:
        description.warnings.append("it was read without root, so services may be missing; -K gives sudo's password")
    return description


def _why_not(unit: Unit) -> str | None:
    if any(is_hostctls(text or "") for text in unit.facts["texts"].values()):
        return "was written by hostctl, from another inventory: copy its entry from there"
    if not unit.engine:
        return "holds a GPU, and is no engine that hostctl knows: list it with managed: false to let hostctl stop it"
    if unit.facts["transient"]:
        return "comes from systemd-run, and is gone once it stops: paste its command into `hostctl import -`"
    if any(service_faults(unit.name, {"managed": False})):
        return "has a name that an inventory cannot hold: rename it"
    return None


def _add(description: Description, unit: Unit, found: ImportedService, draft: Draft, host: Host) -> None:
    """Only what tells hostctl where the service is and what it needs. Its unit decides the rest."""
    facts, has_key = unit.facts, any("key" in each.variable for each in draft.references)
    keys = {key: draft.service[key] for key in _DESCRIBING_KEYS if key in draft.service}
    if isinstance((endpoint := unit.endpoint(draft.service)).get("port"), int) and "--headless" not in (
        found.args or ()
    ):
        keys = {"gpus": keys["gpus"], **endpoint, **keys}
    if draft.runtime["engine"] == "command":
        keys.pop("args", None)
    if has_key and "listen" in keys:
        keys["ignore"] = ["open-endpoint"]
    first = {"state": ENABLED if facts["running"] else DISABLED, "managed": False}
    described = replace(draft, service=keys)
    is_placed = not draft.unplaced and not any(
        "/path/to/" in each.get("path", "") for each in (draft.runtime, draft.model)
    )
    if is_placed and not described.unknowns and not faults_of(described, host):
        description.tables.add(described, **first)
    else:
        is_address = re.fullmatch(r"[\d.]+|[\da-f:]*:[\da-f:]*", keys.get("listen", "127.0.0.1"))
        wanted = ("gpus", *["port", "listen", "ignore"] * bool(is_address))
        description.tables.services[unit.name] = first | {key: keys[key] for key in wanted if key in keys}
    if facts["switchable"] and facts["running"] != facts["boots"]:
        now, then = ("runs, but does not start", "on") if facts["running"] else ("is stopped, but starts", "off")
        description.warnings.append(f"{unit.name} {now} at boot; as {first['state']}, a deploy switches that {then}")
    doubts = [each for each in (*draft.warnings, *draft.guesses) if re.search(r"\bgpus\b", each) and is_known(each)]
    description.warnings += [f"{unit.name}: {each}" for each in report.printable(doubts, found)]


def _without_a_unit(reply: Json) -> Iterator[str]:
    """hostctl starts and stops system units alone."""
    for path in reply["other_files"]:
        kind = "a template with no instance" if path.endswith("@.service") else "a user's unit"
        yield f"{path} is {kind}: `hostctl import` makes a service of it"
    for process in reply["processes"]:
        if process["kind"] in ("loose", "container") and not process["unit"] and (found := engine_of(process["argv"])):
            source = "its Compose file or command" if process["kind"] == "container" else "its command"
            yield f"{found.engine} runs as {process['owner']}, with no system unit: `hostctl import` {source}"
