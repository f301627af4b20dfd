"""The flags that a service's engine will receive, read back as values. The last of a flag wins."""

import json
import re
from dataclasses import dataclass
from typing import Any

from hostctl.engines import engine_of
from hostctl.engines.flags import Flag
from hostctl.inventory.model.fleet import Runtime, Service

LLAMA_VARIABLE = "LLAMA_ARG_"
LLAMA_RENAMED = {"n-parallel": "parallel", "batch": "batch-size", "ubatch": "ubatch-size"}
OFF = ("0", "off", "false", "disabled")
SHORTEST_ABBREVIATION = 6
MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "K": 2**10, "M": 2**20, "G": 2**30}

Version = tuple[int, ...]


class OddValue(Exception):
    """A flag's value is not of the kind that it takes."""


@dataclass(frozen=True)
class Given:
    flags: tuple[Flag, ...]
    env: dict[str, str]
    version: Version | None
    uses_argparse: bool
    """Such an engine takes the start of a flag for the whole."""

    def all(self, *names: str) -> list[Flag]:
        return [flag for flag in self.flags if flag.name in names or self._abbreviates(flag.name, names)]

    def has(self, *names: str) -> bool:
        return bool(self.all(*names))

    def text(self, *names: str) -> str | None:
        found = self.all(*names)
        return found[-1].values[0] if found and found[-1].values else None

    def switch(self, name: str) -> bool | None:
        """None where it is not given."""
        if not (found := self.all(name, f"no-{name}")):
            return None
        return (found[-1].name != f"no-{name}") != ("".join(found[-1].values[:1]).lower() in OFF)

    def count(self, *names: str) -> int | None:
        if (text := self.text(*names)) is None:
            return None
        match = re.fullmatch(r"(-?[0-9]{1,15}(?:\.[0-9]{1,9}(?=\D))?)([kmgKMG]?)", text.strip())
        if not match or (match[2] and not self.uses_argparse):
            raise self.odd(names[0], "a whole number", *names)
        return round(float(match[1]) * MULTIPLES[match[2]])

    def positive(self, *names: str) -> int | None:
        """Engines take 0 or -1 to mean their own choice."""
        return max(0, self.count(*names) or 0) or None

    def number(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,20}|[0-9]{1,9}\.", text.strip()):
            raise self.odd(name, "a number")
        return float(text)

    def mapping(self, name: str) -> dict[str, Any]:
        """One JSON word, or flags like --name.key."""
        try:
            whole = json.loads(self.text(name) or "{}")
        except (ValueError, RecursionError):
            whole = None
        if not isinstance(whole, dict):
            raise self.odd(name, "a JSON object")
        dotted = [flag for flag in self.flags if flag.name.startswith(f"{name}.") and flag.values]
        return whole | {flag.name.partition(".")[2].replace("-", "_"): flag.values[0] for flag in dotted}

    def odd(self, name: str, expected: str, *others: str) -> OddValue:
        return OddValue(f"--{name} is {self.text(name, *others)!r:.60}, which is not {expected}")

    def _abbreviates(self, given: str, names: tuple[str, ...]) -> bool:
        long_enough = self.uses_argparse and len(given) >= SHORTEST_ABBREVIATION
        return long_enough and any(name.startswith(given) for name in names)


def given_to(service: Service) -> Given:
    engine, runtime = engine_of(service), service.runtime
    env = {**(runtime.env if runtime else {}), **service.env}
    flags = engine.flags.parse(engine.flags.words(service.args))
    if engine.name == "llamacpp":
        variables = {name: name.removeprefix(LLAMA_VARIABLE).lower() for name in env if name.startswith(LLAMA_VARIABLE)}
        names = {variable: engine.flags.usual_name(name) for variable, name in variables.items()}
        flags[:0] = [Flag(LLAMA_RENAMED.get(name, name), key, (env[key],)) for key, name in names.items()]
    return Given(tuple(flags), env, version_of(runtime) if runtime else None, engine.name in ("vllm", "sglang"))


def version_of(runtime: Runtime) -> Version | None:
    """A release like (0, 19, 0), or llama.cpp's build number like (9222,). None where it cannot be read off."""
    pinned = re.match(
        rf"\s*{runtime.engine}(?:\[.*?\])?\s*==\s*(\S+)|.*/{runtime.engine}-(\d[^-/]*)-", runtime.pip or ""
    )
    tag = (runtime.image or "").partition("@")[0].rpartition("/")[2].partition(":")[2]
    text = runtime.version or (pinned and (pinned[1] or pinned[2])) or runtime.ref or tag
    if runtime.engine == "llamacpp":
        match = re.search(r"(?:^|\bb)(\d{4,5})\b", text)
        return (int(match[1]),) if match else None
    # Vendors number their own images by year and month.
    match = re.match(r"v?(\d)\.(\d{1,3})(?:\.(\d{1,3}))?", text)
    return tuple(int(part or 0) for part in match.groups()) if match else None
