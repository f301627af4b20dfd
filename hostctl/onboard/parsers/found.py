"""What the importers read from, pass between them, and find."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

MAX_BYTES = 1_000_000

Directive = tuple[str, str, str]  # section, key, value


@dataclass(frozen=True)
class Surroundings:
    """The machine that a source belongs to: the files that it can name, and the caller's variables."""

    read: Callable[[str], str | None] = lambda path: None
    environ: Mapping[str, str] = field(default_factory=dict)
    folder: str = "."
    exists: Callable[[str], bool] | None = None  # Only where the machine is the very host that runs the service.
    past_exits: bool = False  # Whether a script is read on after an `exit`.


@dataclass(frozen=True)
class Command:
    """A program that a source would start. `env` holds only what the source itself sets."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    stdin: str | None = None
    warnings: tuple[str, ...] = ()

    def locate(self, path: str, around: Surroundings) -> str:
        return posixpath.normpath(posixpath.join(around.folder, self.cwd or "", path))


@dataclass(frozen=True)
class Container:
    engine: str
    image: str
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] = ()
    options: tuple[tuple[str, str | None], ...] = ()  # long name and value, without the environment

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option and value is not None]


@dataclass(frozen=True)
class Found:
    """An inference service, as its source states it."""

    engine: str
    program: tuple[str, ...]  # the words before the engine's arguments; none if an image supplies them
    args: tuple[str, ...] | None  # None: the image's own entrypoint decides them
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    wrapper: tuple[str, ...] = ()
    container: Container | None = None
    name: str | None = None
    directives: tuple[Directive, ...] = ()
    outer: Command | None = field(default=None, compare=False)  # the source's own command, before any unwrapping
    alongside: tuple[str, ...] = field(default=(), compare=False)  # other programs that its script runs
    repaired: "Found | None" = None  # what the author evidently meant
    warnings: tuple[str, ...] = ()

    @property
    def meant(self) -> "Found":
        return self.repaired or self

    def amended(self, **changes: Any) -> "Found":
        """With the same change made to its repair."""
        return replace(self, **changes, repaired=self.repaired and replace(self.repaired, **changes))

    def warn(self, *warnings: str) -> Self:
        return replace(self, warnings=tuple(dict.fromkeys(self.warnings + warnings)))


@dataclass(frozen=True)
class Result:
    services: tuple[Found, ...] = ()
    warnings: tuple[str, ...] = ()  # about the source as a whole
    compose_files: tuple[str, ...] = ()  # where the file may be, if it runs Compose

    def __add__(self, other: "Result") -> "Result":
        warnings = tuple(dict.fromkeys(self.warnings + other.warnings))
        return Result(self.services + other.services, warnings, self.compose_files + other.compose_files)

    def each(self, change: Callable[[Found], Found]) -> "Result":
        return replace(self, services=tuple(change(found) for found in self.services))
