"""What can be told of a service's flags without asking its program. The facts are in each engine's `checks.py`."""

import difflib
from collections.abc import Iterator

from hostctl.check.rules.findings import WARNING, Finding, about, from_engine
from hostctl.engines import engine_of
from hostctl.engines.base import Engine
from hostctl.engines.checks import EngineFinding, checks_for
from hostctl.engines.parsed_flags import InvalidFlagValue, parse_flags
from hostctl.inventory.model.fleet import Fleet, Service

NEARLY_THE_SAME = 0.9


def flags_removed(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Warn of flags that the runtime's release has dropped, or takes in another form."""
    engine = engine_of(service)
    checks = checks_for(engine)
    runtime = service.runtime
    version = parse_flags(service).version
    if runtime is None:
        return
    if version is None and (runtime.version or runtime.formats):
        return  # It is a fork, which goes its own way.
    doubt = "" if version else f" (the version of {runtime.name} is unknown)"
    for flag in engine.user_flags(service):
        dropped = checks.dropped_flags.get(flag.name)
        if dropped and (version is None or version >= dropped.since):
            message = f"{engine.name} dropped {flag.spelling} {dropped.when}{doubt}"
            yield about(service, "flag-removed", message, dropped.instead, WARNING)
        if changed := checks.changed_flag(flag, version):
            yield about(service, "flag-removed", changed.message + doubt, changed.fix, changed.severity)


def flags_unknown(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Warn of flags that are newer than the runtime, misspelt, or written in a form that the engine refuses."""
    engine = engine_of(service)
    checks = checks_for(engine)
    parsed = parse_flags(service)
    for flag in engine.user_flags(service):
        added = checks.added_flags.get(flag.name)
        if added and parsed.is_before(added):
            release = ".".join(map(str, added))
            message = f"{flag.spelling} came with {engine.name} {release}, and its runtime is older"
            yield about(service, "flag-unknown", message, f"upgrade to {release}, or remove it", WARNING)
        elif meant := intended_flag(engine, flag.spelling):
            yield about(service, "flag-unknown", f"{flag.spelling} looks like a slip", f"write --{meant}", WARNING)
    for found in checks.malformed_flags(service):
        yield from_engine(service, "flag-unknown", found)


def intended_flag(engine: Engine, spelling: str) -> str | None:
    """Return the memory flag that this one is probably a misspelling of."""
    name = spelling.lstrip("-").replace("_", "-").removeprefix("no-")
    known_flags = checks_for(engine).memory_flags
    for known in known_flags:
        is_abbreviation = engine.flags.abbreviates and known.startswith(name)
        if name == known or is_abbreviation or name.startswith(f"{known}-"):
            return None
    matches = difflib.get_close_matches(name, known_flags, n=1, cutoff=NEARLY_THE_SAME)
    return matches[0] if matches else None


def flag_conflicts(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report flags that do not go with each other, with the model or with the GPUs."""
    checks = checks_for(engine_of(service))
    try:
        conflicts = list(checks.conflicts(service, parse_flags(service), len(fleet.members(service))))
    except InvalidFlagValue as invalid:
        conflicts = [EngineFinding(str(invalid), "correct it", checks.invalid_value_severity(invalid))]
    for found in conflicts:
        yield from_engine(service, "flag-conflict", found)
