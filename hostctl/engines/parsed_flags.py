"""The flags that a service's engine will receive, read back as values. The last of a flag wins."""

import json
import re
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.headers import ModelHeader
from hostctl.engines import engine_named, engine_of
from hostctl.engines.base import Version
from hostctl.engines.flags import Flag, FlagRules
from hostctl.inventory.model.fleet import DRAFT, PROJECTOR, Runtime, Service

OFF = ("0", "off", "false", "disabled")
SHORTEST_ABBREVIATION = 6
MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30}


class InvalidFlagValue(Exception):
    """A flag has a value that hostctl cannot use."""

    def __init__(self, flag: str, message: str) -> None:
        super().__init__(message)
        self.flag = flag


@frozen
class ParsedFlags:
    """Flags are asked for by their usual names. Several names mean one flag that releases have spelt differently.

    A value is None where its flag is not given, and a value of the wrong kind raises InvalidFlagValue.
    """

    flags: tuple[Flag, ...]
    env: dict[str, str]
    version: Version | None
    rules: FlagRules

    def matching(self, *names: str) -> list[Flag]:
        return [flag for flag in self.flags if flag.name in names or self._abbreviates(flag.name, names)]

    def has(self, *names: str) -> bool:
        return bool(self.matching(*names))

    def text(self, *names: str) -> str | None:
        found = self.matching(*names)
        if not found or not found[-1].values:
            return None
        return found[-1].values[0]

    def switch(self, name: str) -> bool | None:
        """Read `--name`, `--no-name` or `--name off`."""
        found = self.matching(name, f"no-{name}")
        if not found:
            return None
        last = found[-1]
        says_off = bool(last.values) and last.values[0].lower() in OFF
        if last.name == f"no-{name}":
            return says_off
        return not says_off

    def count(self, *names: str) -> int | None:
        text = self.text(*names)
        if text is None:
            return None
        match = re.fullmatch(r"(-?[0-9]{1,15}(?:\.[0-9]{1,9}(?=\D))?)([kmgKMG]?)", text.strip())
        if not match or (match[2] and not self.rules.size_suffixes):
            raise self.invalid(*names, expected="a whole number")
        return round(float(match[1]) * MULTIPLES[match[2]])

    def positive(self, *names: str) -> int | None:
        """Read a count, with None also for 0 or less, which engines take to mean their own choice."""
        count = self.count(*names)
        return count if count is not None and count > 0 else None

    def number(self, name: str) -> float | None:
        text = self.text(name)
        if text is None:
            return None
        if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,20}|[0-9]{1,9}\.", text.strip()):
            raise self.invalid(name, expected="a number")
        return float(text)

    def mapping(self, name: str) -> dict[str, Any]:
        """Read one word of JSON, and flags like --name.key. It is empty where neither is given."""
        try:
            mapping = json.loads(self.text(name) or "{}")
        except (ValueError, RecursionError):
            mapping = None
        if not isinstance(mapping, dict):
            raise self.invalid(name, expected="a JSON object")
        for flag in self.flags:
            if flag.name.startswith(f"{name}.") and flag.values:
                key = flag.name.partition(".")[2].replace("-", "_")
                mapping[key] = flag.values[0]
        return mapping

    def invalid(self, *names: str, expected: str) -> InvalidFlagValue:
        """Return the error to raise for the value of this flag."""
        return InvalidFlagValue(names[0], f"--{names[0]} is {self.text(*names)!r:.60}, which is not {expected}")

    def is_before(self, version: Version) -> bool:
        """Whether the runtime is known to be older than this."""
        return self.version is not None and self.version < version

    def is_from(self, version: Version) -> bool:
        """Whether the runtime is known to be this version or a later one."""
        return self.version is not None and self.version >= version

    def _abbreviates(self, given: str, names: tuple[str, ...]) -> bool:
        if not self.rules.abbreviates or len(given) < SHORTEST_ABBREVIATION:
            return False
        return any(name.startswith(given) for name in names)


def _companion_flags(service: Service) -> list[Flag]:
    """Return the flags that hostctl writes for a projector and a draft. A quant has a projector once one was read."""
    engine = engine_of(service)
    words = []
    was_read = isinstance(service.evidence.headers.get(PROJECTOR), ModelHeader)
    if service.model and (service.model.named_projector or was_read):
        words += engine.projector_arguments(service, PROJECTOR)
    if service.draft:
        words += engine.draft_arguments(service, DRAFT)
    return engine.flags.parse(words)


def parse_flags(service: Service) -> ParsedFlags:
    """Read a service's `args`, and before them any variables that its engine takes for flags."""
    engine = engine_of(service)
    runtime = service.runtime
    env = runtime.env | service.env if runtime else dict(service.env)
    return ParsedFlags(
        flags=(*engine.flags_in_environment(env), *engine.user_flags(service), *_companion_flags(service)),
        env=env,
        version=runtime_version(runtime) if runtime else None,
        rules=engine.flags,
    )


def runtime_version(runtime: Runtime) -> Version | None:
    """Return the version that a runtime states or pins, or None if it cannot be read off."""
    text = runtime.version or _pinned_by_pip(runtime) or runtime.ref or _image_tag(runtime)
    return engine_named(runtime.engine).parse_version(text)


def _pinned_by_pip(runtime: Runtime) -> str | None:
    requirement = re.match(rf"\s*{runtime.engine}(?:\[.*?\])?\s*==\s*(\S+)", runtime.pip or "")
    wheel = re.match(rf".*/{runtime.engine}-(\d[^-/]*)-", runtime.pip or "")
    match = requirement or wheel
    return match[1] if match else None


def _image_tag(runtime: Runtime) -> str:
    without_digest = (runtime.image or "").partition("@")[0]
    return without_digest.rpartition("/")[2].partition(":")[2]
