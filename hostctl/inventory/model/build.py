"""One host's plain variables become a `Host`, with every problem found on the way."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from hostctl.inventory.model import extends, rules
from hostctl.inventory.model.fleet import (
    FORMAT_VERSION,
    Connection,
    Container,
    Entry,
    Gpu,
    Host,
    Model,
    Pipeline,
    Runtime,
    Service,
    Settings,
)
from hostctl.inventory.model.problems import KeyPath, Problem
from hostctl.inventory.model.values import PREFIX, AlreadyReported, Location, describe, suggestion

TABLES = {"hostctl_runtimes": Runtime, "hostctl_models": Model, "hostctl_gpus": Gpu, "hostctl_services": Service}
SPLIT_TABLES = ("hostctl_runtimes", "hostctl_models", "hostctl_services")
DERIVED_KEYS = ("name", "origins", "host", "evidence")
SETTINGS = [PREFIX + setting.name for setting in fields(Settings)]
UNKNOWN_KEY = "unknown key"
NESTED = {"pipeline": Pipeline, "container": Container}
EXPECTED = {"dict_type": "a mapping", "dataclass_type": "a mapping", "tuple_type": "a list, like [a, b]"}

E = TypeVar("E", bound=Entry)


validator: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def table_of(variable: str) -> str | None:
    """The table that a variable adds to: hostctl_services_lab adds to hostctl_services."""
    return variable if variable in TABLES else next((t for t in SPLIT_TABLES if variable.startswith(f"{t}_")), None)


@dataclass
class HostBuilder:
    name: str
    variables: Mapping[str, Any]
    origins: Mapping[KeyPath, Location]
    engines: Iterable[str]
    flag_name: Callable[[str, str], str] = lambda _engine, spelling: extends.bare_flag(spelling)
    problems: list[Problem] = field(default_factory=list)
    _defined: dict[str, dict[str, Any]] = field(default_factory=dict)

    def build(self, connection: Connection) -> Host:
        """The host, less each entry that is now in `problems`."""
        settings = self._settings()
        if settings.version > FORMAT_VERSION:
            self.problems.clear()
            self._report([()], ("hostctl_version",), f"this hostctl reads version {FORMAT_VERSION}; upgrade it")
            return Host(name=self.name, connection=connection)
        self._defined["engine"] = {engine: engine for engine in self.engines}
        runtimes = self._table("hostctl_runtimes", "runtime", Runtime, rules.runtime_faults)
        models = self._table("hostctl_models", "model", Model, rules.model_faults)
        gpus = self._table("hostctl_gpus", "GPU", Gpu, rules.gpu_faults)
        for gpu in gpus.values():
            for key, message in rules.identity_faults(gpu, gpus):
                self._report([("hostctl_gpus", gpu.name)], (key,) if key else (), message)
        services = self._table("hostctl_services", "service", Service, rules.service_faults)
        return Host(
            name=self.name,
            connection=connection,
            settings=settings,
            gpus=gpus,
            runtimes=runtimes,
            models=models,
            services={name: replace(service, host=self.name) for name, service in services.items()},
        )

    def _settings(self) -> Settings:
        given = {}
        for variable, value in self.variables.items():
            if variable in SETTINGS and value is not None:
                given[variable.removeprefix(PREFIX)] = value
            elif not is_known(variable):
                self._report([()], (variable,), f"unknown variable; {suggestion(variable, [*SETTINGS, *TABLES])}")
        try:
            settings: Settings = validator(Settings).validate_python(given, context={})
        except ValidationError as error:
            for detail in error.errors():
                self._report([()], (f"{PREFIX}{detail['loc'][0]}",), _explain(detail, Settings))
            faulty = {detail["loc"][0] for detail in error.errors()}
            settings = validator(Settings).validate_python({key: given[key] for key in given.keys() - faulty})
        return settings

    def _gather(self, table: str) -> tuple[dict[str, Any], dict[str, KeyPath]]:
        """The table's entries from all its variables, and the path of each."""
        entries: dict[str, Any] = {}
        paths: dict[str, KeyPath] = {}
        for variable in sorted(v for v, value in self.variables.items() if table_of(v) == table and value is not None):
            if not isinstance(value := self.variables[variable], dict):
                self._report([()], (variable,), f"expected a mapping of names, found {describe(value)}")
                continue
            for name, entry in value.items():
                if not isinstance(name, str):
                    self._report([(variable, name)], (), f"YAML read this name as {describe(name)}; put it in quotes")
                elif name in entries:
                    first = self.origins.get(paths[name]) or paths[name][0]
                    self._report([(variable, name)], (), f"is already defined at {first}; rename or remove one")
                else:
                    entries[name], paths[name] = entry, (variable, name)
        return entries, paths

    def _table(self, table: str, noun: str, kind: type[E], faults: Callable[[str, Any], rules.Faults]) -> dict[str, E]:
        entries, paths = self._gather(table)
        built: dict[str, E | None] = dict.fromkeys(entries)
        for name, entry in entries.items():
            if not isinstance(entry, dict):
                self._report([paths[name]], (), f"expected a mapping of settings, found {describe(entry)}")
                continue
            try:
                chain = extends.lineage(name, entries) if kind is Service else [name]
                settings = extends.flatten(chain, entries)
                if len(chain) > 1 and (runtime := self._defined["runtime"].get(str(settings.get("runtime")))):
                    settings = extends.flatten(chain, entries, partial(self.flag_name, runtime.engine))
            except extends.BrokenLink as error:
                self._report([paths[error.service]], ("extends",), str(error))
                # Its own values can still be judged, though not what it lacks.
                self._entry(kind, name, extends.flatten([name], entries), [paths[name]], lambda *_: iter(()))
                continue
            built[name] = self._entry(kind, name, settings, [paths[link] for link in chain], faults)
        self._defined[noun] = built
        return {name: entry for name, entry in built.items() if entry is not None}

    def _entry(
        self,
        kind: type[E],
        name: str,
        settings: dict[str, Any],
        bases: list[KeyPath],
        faults: Callable[[str, Any], rules.Faults],
    ) -> E | None:
        found: list[tuple[KeyPath, str]] = [((key,) if key else (), text) for key, text in faults(name, settings)]
        try:
            entry: E | None = validator(kind).validate_python(settings, context=self._defined)
        except ValidationError as error:
            entry = None
            found += _mistakes(error.errors(), kind)
        for path, message in found:
            self._report(bases, path, message)
        if entry is None or found:
            return None
        origins = {key: self._locate(bases, (key,) if key else ()) for key in ("", *settings)}
        return replace(entry, name=name, origins={key: where for key, where in origins.items() if where})

    def _locate(self, bases: list[KeyPath], path: KeyPath) -> Location | None:
        """The deepest part of the path that was written down, in the entry itself or in one that it extends."""
        if path and path[0] in extends.NEVER_INHERITED:
            bases = bases[:1]
        for length in range(len(path), -1, -1):
            for base in bases:
                if location := self.origins.get(base + path[:length]):
                    return location
        return None

    def _report(self, bases: list[KeyPath], path: KeyPath, message: str) -> None:
        subject = ".".join(str(part) for part in bases[0][1:] + path)
        self.problems.append(Problem(message, subject, self._locate(bases, path), self.name))


def _mistakes(details: list[ErrorDetails], kind: type) -> list[tuple[KeyPath, str]]:
    """Less those that follow from another: a key is not also missing where it is misspelt."""
    messages = [_explain(detail, kind) for detail in details]
    return [
        (tuple(part for part in detail["loc"] if part != "[key]"), message)
        for detail, message in zip(details, messages, strict=True)
        if not isinstance(detail.get("ctx", {}).get("error"), AlreadyReported)
        and not (detail["type"] == "missing" and f"{UNKNOWN_KEY}; did you mean {detail['loc'][-1]}?" in messages)
    ]


def is_known(variable: str) -> bool:
    return variable in SETTINGS or table_of(variable) is not None


def _explain(detail: ErrorDetails, kind: type) -> str:
    path = detail["loc"]
    if detail["type"] in ("unexpected_keyword_argument", "invalid_key"):
        owner = NESTED[str(path[0])] if len(path) > 1 else kind
        keys = [key.name for key in fields(owner) if owner is Pipeline or key.name not in DERIVED_KEYS]
        return f"{UNKNOWN_KEY}; {suggestion(str(path[-1]), keys)}"
    if detail["type"] == "missing":
        return "is missing; add it" + (" as enabled, disabled or retired" if path == ("state",) else "")
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    expected = "true or false" if detail["type"].startswith("bool") else EXPECTED.get(detail["type"])
    return f"expected {expected}, found {describe(detail['input'])}" if expected else detail["msg"]
