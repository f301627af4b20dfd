"""What the importers read from, pass between them, and find."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from typing import Any, Self

from hostctl.agent.frozen import frozen

MAX_BYTES = 1_000_000

Directive = tuple[str, str, str]
"""The section, the key and the value of one line of a unit."""


@frozen
class ImportContext:
    """The machine that a source belongs to: the files that it can name, and the caller's variables."""

    read: Callable[[str], str | None] = lambda path: None
    environ: Mapping[str, str] = field(default_factory=dict)
    folder: str = "."
    exists: Callable[[str], bool] | None = None
    """It is given only where the machine is the very host that runs the service."""
    list_folder: Callable[[str], list[str]] = lambda path: []
    past_exits: bool = False
    """Whether a script is read on after an `exit`."""
    is_callers_environ: bool = True
    """False if `environ` is what systemd gives a unit."""


@frozen
class SourceCommand:
    """A program that a source would start."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    """Only what the source itself sets."""
    cwd: str | None = None
    stdin: str | None = None
    warnings: tuple[str, ...] = ()

    def locate(self, path: str, context: ImportContext) -> str:
        """Return the file that this command would open by that path."""
        return posixpath.normpath(posixpath.join(context.folder, self.cwd or "", path))


@frozen
class SourceContainer:
    """A container that a source would run."""

    engine: str
    image: str
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] = ()
    options: tuple[tuple[str, str | None], ...] = ()
    """The long name and the value of each option, other than those that set the environment."""

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.options if name == option and value is not None]


@frozen(kw_only=True)
class ProxiedModel:
    """How a proxy that loads models on request, such as llama-swap, offers one of them."""

    name: str
    """What clients ask for."""
    aliases: tuple[str, ...] = ()
    upstream_name: str | None = None
    """What the proxy asks the engine for, if that differs."""
    idle_s: int = 0
    """With 0 it is never unloaded for being idle."""
    start_timeout_s: int | None = None
    health: str | None = None
    port: int | None = None
    """Where the proxy reaches it."""
    has_fixed_port: bool = False
    is_preloaded: bool = False
    is_persistent: bool = False
    unloaded_by: frozenset[str] = frozenset()
    """The models whose loading may unload this one."""


@frozen(kw_only=True)
class SourceProxy:
    """The proxy itself, whose place the gateway takes."""

    title: str
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    port: int | None = None
    listen: str | None = None
    """It is None, like the port, if only the configuration was read and not the command that runs it."""
    unit: str | None = None


@frozen
class ImportedService:
    """An inference service, as its source states it."""

    engine: str
    program: tuple[str, ...]
    """The words before the engine's arguments. There are none if an image supplies them."""
    args: tuple[str, ...] | None
    """It is None if the image's own entrypoint decides them."""
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    home: str | None = field(default=None, compare=False)
    """The home folder of the user who runs it, if that is known."""
    wrapper: tuple[str, ...] = ()
    container: SourceContainer | None = None
    name: str | None = None
    directives: tuple[Directive, ...] = ()
    outer: SourceCommand | None = field(default=None, compare=False)
    """The source's own command, before any wrapper was taken off."""
    other_programs: tuple[str, ...] = field(default=(), compare=False)
    """What else its script runs."""
    repaired: "ImportedService | None" = None
    """What the author evidently meant, if the source has a mistake."""
    warnings: tuple[str, ...] = ()
    obstacles: tuple[str, ...] = ()
    """Those of the warnings that say why no entry would run as the source does."""
    expanded: frozenset[str] = field(default=frozenset(), compare=False)
    """The variables that the source itself fills in."""
    proxied: ProxiedModel | None = None

    @property
    def intended(self) -> "ImportedService":
        return self.repaired or self

    def with_changes(self, **changes: Any) -> "ImportedService":
        """Return a copy with other values for some fields, which its repair gets too."""
        repaired = replace(self.repaired, **changes) if self.repaired else None
        return replace(self, **changes, repaired=repaired)

    def with_warnings(self, *warnings: str) -> Self:
        return replace(self, warnings=tuple(dict.fromkeys(self.warnings + warnings)))

    def with_obstacles(self, *obstacles: str) -> Self:
        return replace(self, obstacles=self.obstacles + obstacles).with_warnings(*obstacles)


@frozen
class ImportResult:
    """All that one source starts."""

    services: tuple[ImportedService, ...] = ()
    warnings: tuple[str, ...] = ()
    """About the source as a whole."""
    compose_files: tuple[str, ...] = ()
    """Where its Compose file may be, if it runs Compose."""
    compose_project: str | None = None
    """The name that its command line gives that project."""
    proxy: SourceProxy | None = None

    def __add__(self, other: "ImportResult") -> "ImportResult":
        warnings = tuple(dict.fromkeys(self.warnings + other.warnings))
        return ImportResult(
            self.services + other.services,
            warnings,
            self.compose_files + other.compose_files,
            self.compose_project or other.compose_project,
            self.proxy or other.proxy,
        )

    def map_services(self, change: Callable[[ImportedService], ImportedService]) -> "ImportResult":
        return replace(self, services=tuple(change(service) for service in self.services))
