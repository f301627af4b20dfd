"""A shell's variables at one point of a script."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hostctl.agent.frozen import frozen
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.onboard.parsers.unknown import unknown

# The caller's search paths describe this machine, and not the host.
_HOST_VALUES = {"PATH": SYSTEM_PATH, "LD_LIBRARY_PATH": "", "PYTHONPATH": "", "LD_PRELOAD": ""}


@frozen
class ShadowedVariable:
    """What a function's local variable hides."""

    words: tuple[str, ...] | None
    is_exported: bool


@dataclass
class Scope:
    caller: Mapping[str, str]
    """The environment of the person who imports the script."""
    arguments: list[str]
    """$0, $1 and so on."""
    values: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """A plain variable is an array of one word, and one that the script has unset is an array of none."""
    exported: set[str] = field(default_factory=set)
    cwd: str | None = None
    tells_of_caller: bool = True
    """False where `caller` is what systemd gives a unit, which is no surprise."""
    export_all: bool = False
    warnings: list[str] = field(default_factory=list)
    """Every fork of a scope adds to this one list."""
    pushed: tuple[str | None, ...] = ()
    """The folders that popd goes back to."""
    shadowed: dict[str, ShadowedVariable] | None = None
    """It is None outside a function."""

    def get(self, name: str) -> tuple[str, ...] | None:
        """Return a variable's words, or None if it is not set. Taking one from the caller adds a warning."""
        if name in ("@", "*"):
            return tuple(self.arguments[1:])
        if name == "#":
            return (str(len(self.arguments) - 1),)
        if name.isdecimal() or name == "BASH_SOURCE":
            position = int(name) if name.isdecimal() else 0
            return (self.arguments[position],) if position < len(self.arguments) else None
        if name in self.values:
            return self.values[name] or None
        if name in _HOST_VALUES:
            return (_HOST_VALUES[name],)
        if name == "PWD":
            return (self.cwd,) if self.cwd and self.cwd.startswith("/") else None
        if name in self.caller:
            if self.tells_of_caller:
                self.warnings.append(f"${name} was taken from your environment")
            return (self.caller[name],)
        return None

    def get_text(self, name: str, default: str = "") -> str:
        """Return what `$name` gives, which for an array is its first word."""
        words = self.get(name)
        return words[0] if words else default

    def set(self, name: str, *words: str) -> None:
        self.values[name] = words
        if self.export_all or name in self.caller or name == "PATH":
            self.exported.add(name)

    def unset(self, *names: str) -> None:
        for name in names:
            self.values[name] = ()

    def make_local(self, name: str) -> None:
        if self.shadowed is not None and name not in self.shadowed:
            # It is a new dict, since forks share the old one.
            self.shadowed = {name: ShadowedVariable(self.values.get(name), name in self.exported), **self.shadowed}

    def drop_locals(self) -> None:
        for name, hidden in (self.shadowed or {}).items():
            self.values.pop(name, None)
            if hidden.words is not None:
                self.values[name] = hidden.words
            if hidden.is_exported:
                self.exported.add(name)
            else:
                self.exported.discard(name)

    def environment(self) -> dict[str, str]:
        return {name: words[0] for name, words in self.values.items() if name in self.exported and words}

    def fork(self) -> "Scope":
        return replace(self, arguments=list(self.arguments), values=dict(self.values), exported=set(self.exported))


def merge_branches(first: Scope, second: Scope) -> Scope:
    """Return the variables after one of two branches has run, and nobody can say which."""
    merged = first.fork()
    merged.exported |= second.exported
    for name in first.values | second.values:
        if first.values.get(name) != second.values.get(name):
            merged.values[name] = (unknown(f"${{{name}}} (set by a condition or loop)"),)
    if first.shadowed is not None:
        merged.shadowed = (second.shadowed or {}) | first.shadowed
    unknown_folder = unknown("$PWD (set by a condition or loop)")
    if first.pushed != second.pushed:
        merged.pushed = (unknown_folder,) * max(len(first.pushed), len(second.pushed))
    if first.cwd != second.cwd:
        merged.cwd = unknown_folder
    return merged
