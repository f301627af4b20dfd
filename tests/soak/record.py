"""All that a soak saw, which is all that its judges get. Times are seconds since the epoch, which the hosts share."""

from dataclasses import dataclass, field
from datetime import datetime

from pydantic import TypeAdapter

from tests.soak.fleet import Version
from tests.soak.schedule import Step

# How a request can end, besides the codes of the gateway's own errors.
ANSWERED = "answered"
NO_CONNECTION = "no connection"
CUT = "cut"
TIMED_OUT = "timed out"
LOADING = "the engine is loading"
ENGINE_ERROR = "the engine's error"
GARBLED = "garbled"


@dataclass(frozen=True)
class Request:
    gateway: str
    name: str
    began: float
    ended: float
    outcome: str
    text: str = ""
    """The answer, or the error's message."""
    answered_by: str = ""
    status: int | None = None
    has_retry_after: bool = False


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    reason: str
    began: float
    ended: float
    status: int
    output: str


@dataclass
class Act:
    """A step as it was carried out."""

    step: Step
    began: float
    ended: float = 0
    """When the fault's cause had gone, the command had returned, or the time of the trial or loan was up."""
    recovered: float = 0
    """When the fleet was whole again, or the wait for that was given up."""
    services: tuple[str, ...] = ()
    """Those that a fault was aimed at, or that a change was to start."""
    commands: list[Command] = field(default_factory=list)
    took_effect: bool | None = None
    """Whether a switch, deploy or rollback was found to have changed what runs."""
    harm: str = ""
    """What was done to a foreign process."""


@dataclass(frozen=True)
class Grant:
    """From this moment until the next grant, only these may run."""

    at: float
    versions: frozenset[Version]


@dataclass(frozen=True)
class Recovery:
    """The wait after an episode, during which no command changes anything."""

    began: float
    ended: float
    acceptable: tuple[frozenset[Version], ...]
    """There are two after a command that could not learn its outcome."""
    found: frozenset[Version]
    """Those that answered through every gateway."""
    complaint: str = ""
    """What `hostctl status --check` still said at the end."""


@dataclass(frozen=True)
class Holder:
    pci: str
    pid: int
    unit: str
    served_name: str


@dataclass(frozen=True)
class CardSample:
    """Who the simulated driver says is on a host's cards."""

    host: str
    at: float
    holders: tuple[Holder, ...]


@dataclass(frozen=True)
class GatewaySample:
    host: str
    at: float
    process: str
    """It differs after a restart, even if the PID does not."""
    memory_kib: int
    open_files: int


@dataclass(frozen=True)
class HistoryEvent:
    host: str
    time: datetime
    action: str
    outcome: str
    service: str | None = None
    reason: str | None = None
    running: bool | None = None
    requests_cut: int | None = None
    error: str | None = None

    @property
    def at(self):
        return self.time.timestamp()


@dataclass
class Record:
    began: float = 0
    ended: float = 0
    acts: list[Act] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    recoveries: list[Recovery] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    cards: list[CardSample] = field(default_factory=list)
    gateways: list[GatewaySample] = field(default_factory=list)
    history: list[HistoryEvent] = field(default_factory=list)
    loads: list[tuple[float, float]] = field(default_factory=list)
    """When, and this machine's load average for each core."""
    crashes: list[str] = field(default_factory=list)
    """Tracebacks, from the hosts' journals or of the soak itself."""

    def granted(self, began, ended):
        """Return the versions that were allowed to run at any moment between the two."""
        earlier = [grant for grant in self.grants if grant.at <= began]
        during = [grant for grant in self.grants if began < grant.at <= ended]
        return {version for grant in earlier[-1:] + during for version in grant.versions}

    def slowness(self, began, ended):
        """Return how many times longer work took then than on an idle machine. Past 6, load is no excuse."""
        # The load average trails the load.
        loads = [load for at, load in self.loads if began - 10 <= at <= ended + 30]
        return min(max([1, *loads]), 6)

    def save(self, file):
        file.write_bytes(TypeAdapter(Record).dump_json(self, indent=1))

    @classmethod
    def load(cls, file):
        return TypeAdapter(cls).validate_json(file.read_bytes())
