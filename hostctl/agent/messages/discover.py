"""What a host's owner set up by hand.

The replies hold secrets, in unit texts and argument lists. The controller masks them, and stores none.
"""

from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.service import GpuSpec


@frozen(kw_only=True)
class DiscoverRequest:
    engine_pattern: str
    """A regular expression that matches, in any letter case, a text or a command that may start an engine."""
    gpus: tuple[GpuSpec, ...] = ()
    only_unit: str | None = None
    """Describe this unit alone, such as `chat.service`, instead of every one that may be an engine."""


@frozen(kw_only=True)
class DiscoveredCard:
    vendor: str
    pci: str | None
    name: str | None = None
    """Its name in the inventory, if it is declared there."""
    model: str | None = None
    uuid: str | None = None
    arch: str | None = None
    unified: bool = False
    total_mib: int | None = None


@frozen(kw_only=True)
class DiscoveredUnit:
    name: str
    """Without `.service`."""
    running: bool
    boots: bool
    switchable: bool = True
    """Whether systemctl can enable and disable it."""
    transient: bool = False
    home: str | None = None
    """The home folder of its user."""
    user: str | None = None
    """The user whose own manager has it. It then has no `files` until a bridge stands for it."""
    texts: dict[str, str | None] = field(repr=False)
    """By path: the unit file, and then its drop-ins. A text that could not be read is None."""
    files: tuple[str, ...] = ()
    """The files that a person wrote or edited for this one unit."""
    digest: str | None = None
    """A hash of `files`. It is None if they could not be read."""
    is_adopted: bool = False
    """Whether it was adopted, and has not been edited since."""
    shared_commands: tuple[str, ...] = ()
    """Drop-ins that it shares with other units, and that would replace the command of hostctl's unit too."""


@frozen(kw_only=True)
class DiscoveredProcess:
    """A process that holds a GPU, or looks like an engine."""

    pid: int
    argv: tuple[str, ...] = field(repr=False)
    held_mib: dict[str, int] = field(default_factory=dict)
    """By PCI address."""
    listening: tuple[tuple[int, str], ...] = ()
    """Each port and address, with IPv4 first."""
    unit: str | None = None
    """The system unit that it belongs to."""
    is_in_container: bool = False
    is_in_user_unit: bool = False
    owner: str = ""
    """What it belongs to, in words."""


@frozen(kw_only=True)
class Discovery:
    hostname: str
    root: bool
    """Whether the host was read as root. If not, units and processes may be missing."""
    cards: tuple[DiscoveredCard, ...] = ()
    problems: tuple[str, ...] = ()
    """Why a driver or a card could not be read."""
    mounts: tuple[str, ...] = ()
    units: tuple[DiscoveredUnit, ...] = ()
    processes: tuple[DiscoveredProcess, ...] = ()
    other_files: tuple[str, ...] = ()
    """Users' own units, and templates without an instance, that mention an engine."""


@frozen
class ReadFilesRequest:
    paths: tuple[str, ...]


@frozen
class FileContent:
    real_path: str
    text: str | None = field(default=None, repr=False)
    """It is None unless this is a small text file that may be read."""
    digest: str | None = None
    """A hash of `text`."""
    entries: tuple[str, ...] = ()
    """The names in it, if it is a folder."""


@frozen
class ReadFilesReply:
    files: dict[str, FileContent]
    """By path, for those that exist."""


DISCOVER = Call("discover", "reports.discover_units", DiscoverRequest, Discovery)
READ_FILES = Call("read-files", "reports.discover_units", ReadFilesRequest, ReadFilesReply)
