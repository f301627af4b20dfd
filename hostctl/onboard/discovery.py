"""What a host runs that its owner wrote by hand, read through the importers. `init`, `adopt` and `check` share it."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.discover import (
    DISCOVER,
    READ_FILES,
    DiscoveredProcess,
    DiscoveredUnit,
    DiscoverRequest,
    Discovery,
    FileContent,
    ReadFilesRequest,
)
from hostctl.agent.messages.service import unit_name
from hostctl.engines.recognition import engine_hint
from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Host
from hostctl.onboard.parsers.argv import recognise
from hostctl.onboard.parsers.compose import import_compose
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult
from hostctl.onboard.parsers.unit import UnitFile, import_unit
from hostctl.onboard.parsers.unknown import is_known
from hostctl.transport.calls import ask

T = TypeVar("T")
_MAX_ROUNDS = 12


@dataclass
class HostFiles:
    """The files of a host, fetched a batch at a time as an importer asks for them."""

    host: Host
    _fetched: dict[str, FileContent | None] = field(default_factory=dict)
    _wanted: set[str] = field(default_factory=set)

    def read_with(self, read: Callable[[ImportContext], T]) -> T:
        """Return what `read` makes of the host's files. It is called again until it asks for no new file."""
        context = ImportContext(read=self._text, folder="/", exists=self._exists, list_folder=self._entries)
        for _ in range(_MAX_ROUNDS):
            result = read(context)
            paths = sorted(self._wanted - self._fetched.keys())
            if not paths:
                break
            reply = ask(self.host, READ_FILES, ReadFilesRequest(tuple(paths)))
            self._fetched |= {path: reply.files.get(path) for path in paths}
        return result

    def real_path(self, path: str) -> str:
        """Return where a path leads. Call it inside `read_with`, which fetches the answer."""
        file = self._look_up(path)
        return file.real_path if file else path

    def digests(self, read: Callable[[ImportContext], object]) -> dict[str, str]:
        """Return a hash of each text file that `read` uses, by path."""
        paths = set()

        def note(context: ImportContext) -> None:
            def read_and_note(path: str) -> str | None:
                paths.add(path)
                return context.read(path)

            read(replace(context, read=read_and_note))

        self.read_with(note)
        files = {path: self._fetched.get(path) for path in sorted(paths)}
        return {path: file.digest for path, file in files.items() if file and file.digest}

    def _text(self, path: str) -> str | None:
        file = self._look_up(path)
        return file.text if file else None

    def _entries(self, path: str) -> list[str]:
        file = self._look_up(path)
        return list(file.entries) if file else []

    def _exists(self, path: str) -> bool:
        return self._look_up(path) is not None

    def _look_up(self, path: str) -> FileContent | None:
        if path.startswith("/") and is_known(path):
            self._wanted.add(path)
        return self._fetched.get(path)


@frozen(kw_only=True)
class HandWrittenUnit:
    """A unit with what its text starts, and what its processes really do."""

    facts: DiscoveredUnit
    file: UnitFile
    stated: ImportResult
    """What its text starts."""
    composed: tuple[ImportedService, ...]
    """The engines of the Compose file that it runs."""
    running: ImportedService | None
    """The engine among its processes."""
    held_mib: Mapping[str, int] | None
    """By PCI address. It is None unless the unit runs, and all its processes could be seen."""
    listening: Mapping[int, str]
    """The address of each port that its processes listen on."""

    @property
    def name(self) -> str:
        return self.facts.name

    @property
    def engine(self) -> ImportedService | None:
        """The first engine that its text names, or else the one that runs."""
        written = (*self.stated.services, *self.composed)
        return written[0] if written else self.running

    @property
    def originals(self) -> list[str]:
        """Its own files, and those that it shares with others or has from a package, which stay where they are."""
        shared = [path for path in self.facts.texts if "/systemd/generator/" not in path]
        return list(dict.fromkeys([*self.facts.files, *shared]))

    def endpoint_keys(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        """Return its `port` and `listen` as they were seen, or else as the entry says.

        It returns neither if it is unsure, since a wrong one would make a deploy restart the unit.
        """
        if not self.listening:
            # Inside a container that no text describes, a process knows only its own side of the mapping.
            if not self.stated.services and not self.composed:
                return {}
            return {key: entry[key] for key in ("port", "listen") if key in entry}
        if entry.get("port") in self.listening:
            port = entry["port"]
        elif len(self.listening) == 1:
            (port,) = self.listening
        else:
            return {}
        if self.listening[port] == "127.0.0.1":
            return {"port": port}
        return {"port": port, "listen": self.listening[port]}


def discover(host: Host, only_unit: str | None = None) -> Discovery:
    """Ask a host for every unit that may be an engine, or for one unit, which needs root."""
    gpus = tuple(gpu.spec() for gpu in host.gpus.values())
    request = DiscoverRequest(engine_pattern=engine_hint(), gpus=gpus, only_unit=only_unit)
    return ask(host, DISCOVER, request, root=only_unit is not None)


def read_units(discovery: Discovery, context: ImportContext) -> list[HandWrittenUnit]:
    return [_read_unit(facts, discovery, context) for facts in discovery.units]


def _read_unit(facts: DiscoveredUnit, discovery: Discovery, context: ImportContext) -> HandWrittenUnit:
    texts = tuple(text or "" for text in facts.texts.values())
    unread = tuple(f"{path} could not be read" for path, text in facts.texts.items() if text is None)
    file = UnitFile(facts.name, texts, system=facts.user is None, home=facts.home, user=facts.user)
    try:
        stated = import_unit(file, context) + ImportResult(warnings=unread)
        environ = {"HOME": facts.home or "", "COMPOSE_PROJECT_NAME": stated.compose_project or ""}
        known = {name: value for name, value in environ.items() if value}
        composed = _read_compose_file(stated.compose_files, replace(context, environ=known))
    except (InvalidInput, RecursionError) as error:
        stated = ImportResult(warnings=(str(error),))
        composed = ()
    processes = [process for process in discovery.processes if process.unit == unit_name(facts.name)]
    running = _running_engine(processes)
    held_mib = _held_mib(processes)
    is_seen_to_hold_nothing = running is not None and discovery.root and not discovery.problems
    return HandWrittenUnit(
        facts=facts,
        file=file,
        stated=stated,
        composed=composed,
        running=running,
        held_mib=held_mib if held_mib or is_seen_to_hold_nothing else None,
        listening=_listening(processes),
    )


def _read_compose_file(candidates: Sequence[str], context: ImportContext) -> tuple[ImportedService, ...]:
    # All are asked for at once, so that one round fetches them.
    texts = {path: context.read(path) for path in candidates}
    for path, text in texts.items():
        if text:
            return import_compose([text], replace(context, folder=posixpath.dirname(path))).services
    return ()


def _running_engine(processes: Sequence[DiscoveredProcess]) -> ImportedService | None:
    for process in processes:
        if engine := recognise(process.argv):
            return engine
    return None


def _held_mib(processes: Sequence[DiscoveredProcess]) -> dict[str, int]:
    total: dict[str, int] = {}
    for process in processes:
        for pci, mib in process.held_mib.items():
            total[pci] = total.get(pci, 0) + mib
    return total


def _listening(processes: Sequence[DiscoveredProcess]) -> dict[int, str]:
    addresses: dict[int, str] = {}
    for process in processes:
        for port, address in process.listening:
            # IPv4 comes first, and is the one to keep.
            addresses.setdefault(port, address)
    return addresses
