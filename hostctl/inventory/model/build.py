"""One host's plain variables become a `Host`, with every problem found on the way."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from hostctl.inventory.model import extends, rules
from hostctl.inventory.model.defaults import DEFAULTS, setting_paths
from hostctl.inventory.model.fleet import DISABLED, Directives, Entry, Gpu, Host, Model, Runtime, Service
from hostctl.inventory.model.host_settings import FORMAT_VERSION, Connection, Gateway, HostSettings
from hostctl.inventory.model.problems import KeyPath, Problem
from hostctl.inventory.model.validation import explain_errors, validator
from hostctl.inventory.model.values import PREFIX, Location, describe, suggestion

TABLES = {"hostctl_runtimes": Runtime, "hostctl_models": Model, "hostctl_gpus": Gpu, "hostctl_services": Service}
# Each of these may be spread over several variables, whose names add a suffix to its own.
SPLIT_TABLES = ("hostctl_runtimes", "hostctl_models", "hostctl_services")
SETTINGS = [PREFIX + setting.name for setting in fields(HostSettings)]
GATEWAY = "hostctl_gateway"
# Whether one of these is right depends on the host, and on the service that gets it.
_JUDGED_WITH_A_SERVICE = ("runtime", "model", "draft", "gpus", "managed")

AnyEntry = TypeVar("AnyEntry", bound=Entry)
Rule = Callable[[str, Mapping[str, Any]], rules.Faults]


def table_for_variable(variable: str) -> str | None:
    """Return the table that a variable adds to: hostctl_services_lab adds to hostctl_services."""
    if variable in TABLES:
        return variable
    for table in SPLIT_TABLES:
        if variable.startswith(f"{table}_"):
            return table
    return None


def is_known_variable(variable: str) -> bool:
    return variable in SETTINGS or variable in (GATEWAY, DEFAULTS) or table_for_variable(variable) is not None


def _bare_flag_for_any_engine(engine: str, spelling: str) -> str:
    return extends.bare_flag(spelling)


@dataclass
class HostBuilder:
    name: str
    variables: Mapping[str, Any]
    origins: Mapping[KeyPath, Location]
    engines: Iterable[str]
    flag_name: Callable[[str, str], str] = _bare_flag_for_any_engine
    """Takes an engine and a flag as it was typed, and gives one name for all of that flag's spellings."""
    problems: list[Problem] = field(default_factory=list)
    _defined: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What a Reference may name, by kind. An entry that has errors is there as None."""
    _defaults: dict[str, Any] = field(default_factory=dict)

    def build(self, connection: Connection) -> Host:
        """Return the host without its faulty entries, each of which is then in `problems`."""
        settings = self._build_settings()
        if settings.version > FORMAT_VERSION:
            self.problems.clear()
            self._report_variable("hostctl_version", f"this hostctl reads version {FORMAT_VERSION}; upgrade it")
            return Host(name=self.name, connection=connection)
        self._defined["engine"] = {engine: engine for engine in self.engines}
        runtimes = self._build_table("hostctl_runtimes", "runtime", Runtime, rules.runtime_faults)
        models = self._build_table("hostctl_models", "model", Model, rules.model_faults)
        gpus = self._build_table("hostctl_gpus", "GPU", Gpu, rules.gpu_faults)
        for gpu in gpus.values():
            for key, message in rules.identity_faults(gpu, gpus):
                self._report([("hostctl_gpus", gpu.name)], _path_to(key), message)
        self._defaults = self._read_defaults()
        services = self._build_table("hostctl_services", "service", Service, rules.service_faults)
        return Host(
            name=self.name,
            connection=connection,
            settings=settings,
            gateway=self._build_gateway(),
            default_settings=setting_paths(self._defaults),
            gpus=gpus,
            runtimes=runtimes,
            models=models,
            services={name: replace(service, host=self.name) for name, service in services.items()},
        )

    def _build_settings(self) -> HostSettings:
        """A faulty setting is reported, and takes its default."""
        given = {}
        for variable, value in self.variables.items():
            if variable in SETTINGS and value is not None:
                given[variable.removeprefix(PREFIX)] = value
            elif not is_known_variable(variable):
                self._report_variable(
                    variable, f"unknown variable; {suggestion(variable, [*SETTINGS, GATEWAY, DEFAULTS, *TABLES])}"
                )
        try:
            settings: HostSettings = validator(HostSettings).validate_python(given, context={})
        except ValidationError as error:
            for path, message in explain_errors(error, HostSettings):
                self._report_variable(f"{PREFIX}{path[0]}", message)
                given.pop(str(path[0]), None)
            settings = validator(HostSettings).validate_python(given)
        return settings

    def _build_gateway(self) -> Gateway | None:
        given = self.variables.get(GATEWAY)
        if given is None:
            return None
        if not isinstance(given, dict):
            self._report_variable(GATEWAY, f"expected a mapping, or {{}} for the defaults; found {describe(given)}")
            return None
        settings = {key: value for key, value in given.items() if value is not None}
        try:
            gateway: Gateway = validator(Gateway).validate_python(settings, context={})
        except ValidationError as error:
            for path, message in explain_errors(error, Gateway):
                self._report([()], (GATEWAY, *path), message)
            return None
        for key, message in rules.gateway_faults(gateway):
            self._report([()], (GATEWAY, key), message)
        return gateway

    def _read_defaults(self) -> dict[str, Any]:
        """A faulty key is reported here, and reaches no service."""
        given = self.variables.get(DEFAULTS)
        if given is None:
            return {}
        if not isinstance(given, dict):
            self._report_variable(DEFAULTS, f"expected a mapping of a service's keys, found {describe(given)}")
            return {}
        defaults = extends.flatten([], {}, given)
        mistakes: list[tuple[KeyPath, str]] = []
        for key in (*extends.NEVER_INHERITED, "extends"):
            if defaults.pop(key, None) is not None:
                mistakes.append(((key,), "is not inherited; set it on each service"))
        alone = {key: value for key, value in defaults.items() if key not in _JUDGED_WITH_A_SERVICE}
        mistakes += [((key,), message) for key, message in rules.environment_faults(alone)]
        try:
            validator(Service).validate_python(alone | {"state": DISABLED}, context={})
        except ValidationError as error:
            mistakes += explain_errors(error, Service)
        for path, message in mistakes:
            self._report([()], (DEFAULTS, *path), message)
        faulty = {path[0] for path, _ in mistakes}
        return {key: value for key, value in defaults.items() if key not in faulty}

    def _gather_entries(self, table: str) -> tuple[dict[str, Any], dict[str, KeyPath]]:
        """Return the table's entries from all its variables, and the path of each, both by name."""
        entries: dict[str, Any] = {}
        paths: dict[str, KeyPath] = {}
        for variable, value in sorted(self.variables.items()):
            if table_for_variable(variable) != table or value is None:
                continue
            if not isinstance(value, dict):
                self._report_variable(variable, f"expected a mapping of names, found {describe(value)}")
                continue
            for name, entry in value.items():
                if not isinstance(name, str):
                    self._report([(variable, name)], (), f"YAML read this name as {describe(name)}; put it in quotes")
                elif name in entries:
                    first = self.origins.get(paths[name]) or paths[name][0]
                    self._report([(variable, name)], (), f"is already defined at {first}; rename or remove one")
                else:
                    entries[name] = entry
                    paths[name] = (variable, name)
        return entries, paths

    def _build_table(self, table: str, noun: str, kind: type[AnyEntry], rule: Rule) -> dict[str, AnyEntry]:
        entries, paths = self._gather_entries(table)
        built: dict[str, AnyEntry | None] = dict.fromkeys(entries)
        defaults = self._defaults if kind is Service else {}
        for name, entry in entries.items():
            if not isinstance(entry, dict):
                self._report([paths[name]], (), f"expected a mapping of settings, found {describe(entry)}")
                continue
            try:
                chain = extends.lineage(name, entries) if kind is Service else [name]
                settings = self._inherited_settings(chain, entries, defaults)
            except extends.BrokenLink as error:
                self._report([paths[error.service]], ("extends",), str(error))
                # Its own values can still be judged. The rule cannot, since it would miss what the entry inherits.
                self._build_entry(kind, name, extends.flatten([name], entries, {}), [paths[name]], faults=())
                continue
            bases = [paths[link] for link in chain]
            if defaults:
                bases.append((DEFAULTS,))
            result = self._build_entry(kind, name, settings, bases, rule(name, settings))
            if isinstance(result, Service) and len(chain) > 1:
                result = replace(
                    result, nearest_unit=_directives_named_in(result, extends.nearest_unit(chain, entries, defaults))
                )
            built[name] = result
        self._defined[noun] = built
        return {name: entry for name, entry in built.items() if entry is not None}

    def _inherited_settings(
        self, chain: list[str], entries: dict[str, Any], defaults: dict[str, Any]
    ) -> dict[str, Any]:
        settings = extends.flatten(chain, entries, defaults)
        if len(chain) == 1 and not defaults:
            return settings
        # Only the engine knows which spellings are one flag, and only the first pass tells which engine that is.
        runtime = self._defined["runtime"].get(str(settings.get("runtime")))
        if runtime is None:
            return settings
        return extends.flatten(chain, entries, defaults, partial(self.flag_name, runtime.engine))

    def _build_entry(
        self,
        kind: type[AnyEntry],
        name: str,
        settings: dict[str, Any],
        bases: list[KeyPath],
        faults: Iterable[tuple[str, str]],
    ) -> AnyEntry | None:
        """Return the entry, or report its mistakes. `bases` is its own path, then each that it inherits from."""
        mistakes = [(_path_to(key), message) for key, message in faults]
        if isinstance(settings.get("gpus"), str):
            settings = settings | {"gpus": [settings["gpus"]]}
        entry: AnyEntry | None = None
        try:
            entry = validator(kind).validate_python(settings, context=self._defined)
        except ValidationError as error:
            mistakes += explain_errors(error, kind)
        for path, message in mistakes:
            self._report(bases, path, message)
        if entry is None or mistakes:
            return None
        origins = {key: self._locate(bases, _path_to(key)) for key in (rules.WHOLE_ENTRY, *settings)}
        if len(bases) > 1 and isinstance(settings.get("args"), dict):
            origins |= {f"args.{flag}": self._locate(bases, ("args", flag)) for flag in settings["args"]}
        return replace(entry, name=name, origins={key: where for key, where in origins.items() if where})

    def _locate(self, bases: list[KeyPath], path: KeyPath) -> Location | None:
        """Find the deepest part of the path that was written down, in the entry itself or in what it inherits."""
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

    def _report_variable(self, variable: str, message: str) -> None:
        self._report([()], (variable,), message)


def _directives_named_in(service: Service, unit: Any) -> Directives:
    """Return those of the service's directives that this `unit` names."""
    sections = {name: lines for name, lines in service.unit.items() if name in unit}
    return {name: {key: lines[key] for key in lines if key in unit[name]} for name, lines in sections.items()}


def _path_to(key: str) -> KeyPath:
    return () if key == rules.WHOLE_ENTRY else (key,)
