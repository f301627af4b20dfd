"""What a host runs that its owner wrote by hand, read through the importers. Shared by `init` and `adopt`."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from hostctl.agent.protocol import Json
from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Host
from hostctl.onboard.parsers.argv import ENGINE_HINT, engine_of
from hostctl.onboard.parsers.compose import import_compose
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult
from hostctl.onboard.parsers.unit import UnitFile, import_unit
from hostctl.onboard.parsers.unknown import is_known
from hostctl.transport import ssh

T = TypeVar("T")
_MOST_ROUNDS = 12


@dataclass
class HostFiles:
    """The host's files, fetched a batch at a time: a reading is repeated until it asks for nothing new."""

    host: Host
    known: dict[str, Json | None] = field(default_factory=dict)
    _asked: set[str] = field(default_factory=set)

    def settled(self, reading: Callable[[ImportContext], T]) -> T:
        around = ImportContext(self._text, {}, "/", lambda path: self._entry(path) is not None)
        for _ in range(_MOST_ROUNDS):
            result = reading(around)
            if not (paths := sorted(self._asked - self.known.keys())):
                break
            self.known |= dict.fromkeys(paths) | ssh.call(self.host, "read-files", {"paths": paths})["files"]
        return result

    def real_path(self, path: str) -> str:
        return str((self._entry(path) or {}).get("real", path))

    def _text(self, path: str) -> str | None:
        return (self._entry(path) or {}).get("text")

    def _entry(self, path: str) -> Json | None:
        if path.startswith("/") and is_known(path):
            self._asked.add(path)
        return self.known.get(path)


@dataclass(frozen=True)
class Unit:
    name: str
    facts: Json
    """As node/handwritten.py describes it."""
    file: UnitFile
    stated: ImportResult
    """What its text starts."""
    running: ImportedService | None
    """The engine among its processes."""
    held: Mapping[str, int] | None
    """MiB by PCI address. None unless it runs, and all its processes could be seen."""
    listening: Mapping[int, str]
    """The address of each port that its processes listen on."""
    composed: tuple[ImportedService, ...] = ()
    """The engines of the Compose file that it runs."""

    @property
    def engine(self) -> ImportedService | None:
        return next(filter(None, [*self.stated.services, *self.composed, self.running]), None)

    @property
    def originals(self) -> list[str]:
        """Its own files, and those that it shares with others or has from a package, which stay where they are."""
        shared = [path for path in self.facts["texts"] if "/systemd/generator/" not in path]
        return list(dict.fromkeys([*self.facts["files"], *shared]))

    def endpoint(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """Its port and address: as seen, else as `keys` say. A wrong one would make a deploy restart it."""
        said = {key: keys[key] for key in ("port", "listen") if key in keys}
        if not self.listening:
            # Inside a container that no text describes, a process knows only its own side of the mapping.
            return said if self.stated.services or self.composed else {}
        ports = [said["port"]] if said.get("port") in self.listening else list(self.listening)
        if ports[1:]:
            return {}
        address = self.listening[ports[0]]
        return {"port": ports[0]} | ({} if address == "127.0.0.1" else {"listen": address})


def discover(host: Host, unit: str | None = None) -> Json:
    """Every unit that may be an engine; or, as root only, this one."""
    gpus = [gpu.for_node() for gpu in host.gpus.values()]
    return ssh.call(host, "discover", {"hint": ENGINE_HINT, "gpus": gpus, "units": unit and [unit]}, root=bool(unit))


def units_of(reply: Json, around: ImportContext) -> list[Unit]:
    return [_unit(facts, reply, around) for facts in reply["units"]]


def _unit(facts: Json, reply: Json, around: ImportContext) -> Unit:
    texts = tuple(text or "" for text in facts["texts"].values())
    unread = tuple(f"{path} could not be read" for path, text in facts["texts"].items() if text is None)
    file = UnitFile(facts["name"], texts, system=True, home=facts["home"])
    try:
        stated = import_unit(file, around) + ImportResult(warnings=unread)
        composed = _composed(stated, around)
    except (InvalidInput, RecursionError) as error:
        stated, composed = ImportResult(warnings=(str(error),)), ()
    processes = [process for process in reply["processes"] if process["unit"] == f"{facts['name']}.service"]
    held: dict[str, int] = {}
    for pci, mib in (item for process in processes for item in process["held"].items()):
        held[pci] = held.get(pci, 0) + mib
    running = next(filter(None, (engine_of(process["argv"]) for process in processes)), None)
    # IPv4 comes first, and is the one to keep.
    listening = dict(reversed([pair for process in processes for pair in process["listening"]]))
    is_seen = bool(held or (running and reply["root"] and not reply["problems"]))
    return Unit(facts["name"], facts, file, stated, running, held if is_seen else None, listening, composed)


def _composed(stated: ImportResult, around: ImportContext) -> tuple[ImportedService, ...]:
    for path, text in [(path, around.read(path)) for path in stated.compose_files]:
        if text:
            return import_compose([text], replace(around, folder=posixpath.dirname(path))).services
    return ()
