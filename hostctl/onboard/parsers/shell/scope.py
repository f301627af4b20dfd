"""A shell's variables at one point of a script."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.onboard.parsers.unknown import unknown

# The caller's search paths describe this machine, and not the host.
_HOST_VALUES = {"PATH": SYSTEM_PATH, "LD_LIBRARY_PATH": "", "PYTHONPATH": "", "LD_PRELOAD": ""}

_Outer = tuple[tuple[str, ...] | None, bool]  # a variable's words, and whether it is exported


@dataclass
class Scope:
    caller: Mapping[str, str]
    arguments: list[str]  # $0, $1, ...
    values: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a plain variable is an array of one
    exported: set[str] = field(default_factory=set)
    cwd: str | None = None
    export_all: bool = False
    warnings: list[str] = field(default_factory=list)
    pushed: tuple[str | None, ...] = ()  # the folders that popd goes back to
    shadowed: dict[str, "_Outer"] | None = None  # what a function's local variables hide; None outside one

    def get(self, name: str) -> tuple[str, ...] | None:
        if name in ("@", "*"):
            return tuple(self.arguments[1:])
        if name == "#":
            return (str(len(self.arguments) - 1),)
        if name.isdecimal() or name == "BASH_SOURCE":
            at = int(name) if name.isdecimal() else 0
            return tuple(self.arguments[at : at + 1]) or None
        if name in self.values:
            return self.values[name] or None
        if name in _HOST_VALUES:
            return (_HOST_VALUES[name],)
        if name == "PWD":
            return (self.cwd,) if self.cwd and self.cwd.startswith("/") else None
        if name in self.caller:
            self.warnings.append(f"${name} was taken from your environment")
            return (self.caller[name],)
        return None

    def set(self, name: str, *words: str) -> None:
        self.values[name] = words
        if self.export_all or name in self.caller or name == "PATH":
            self.exported.add(name)

    def make_local(self, name: str) -> None:
        if self.shadowed is not None:
            self.shadowed = {name: (self.values.get(name), name in self.exported)} | self.shadowed

    def drop_locals(self) -> None:
        for name, (words, is_exported) in (self.shadowed or {}).items():
            self.values.pop(name, None)
            self.values |= {} if words is None else {name: words}
            self.exported = self.exported | {name} if is_exported else self.exported - {name}

    def environment(self) -> dict[str, str]:
        return {name: words[0] for name, words in self.values.items() if name in self.exported and words}

    def fork(self) -> "Scope":
        return replace(self, arguments=list(self.arguments), values=dict(self.values), exported=set(self.exported))


def either(first: Scope, second: Scope) -> Scope:
    """The variables after one of two branches has run, and nobody can say which."""
    merged = first.fork()
    merged.exported |= second.exported
    for name in first.values | second.values:
        if first.values.get(name) != second.values.get(name):
            merged.values[name] = (unknown(f"${{{name}}} (set by a condition or loop)"),)
    if first.shadowed is not None:
        merged.shadowed = (second.shadowed or {}) | first.shadowed
    if first.pushed != second.pushed:
        merged.pushed = (unknown("$PWD (set by a condition or loop)"),) * max(len(first.pushed), len(second.pushed))
    if first.cwd != second.cwd:
        merged.cwd = unknown("$PWD (set by a condition or loop)")
    return merged
