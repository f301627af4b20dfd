"""How each service's latest start went, as its guard and its proof saw it. A boot forgets it."""

from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.failure import Failure
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths


class StartOutcome(StrEnum):
    WAITING = "waiting"
    REFUSED = "refused"
    FAILED = "failed"
    PROVED = "proved"


@frozen
class StartStatus:
    outcome: StartOutcome
    message: str
    failure: Failure | None = None

    # These say which process was proved, and what it held.
    invocation: str | None = None
    pid: int | None = None
    memory_mib: dict[str, int | None] | None = None
    links: tuple[str, ...] = ()
    """Its connections to the other ranks of its pipeline."""

    # These are in seconds since the boot.
    at: float = 0
    began: float | None = None
    """When its process started. It is None if the guard let none start."""
    load_s: float = 0
    """How long its load was at work."""


def last_start(paths: Paths, service: str) -> StartStatus | None:
    return read_document(_file(paths, service), StartStatus)


def forget_start(paths: Paths, service: str) -> None:
    _file(paths, service).unlink(missing_ok=True)
    paths.clearance(service).unlink(missing_ok=True)


def announce_start(paths: Paths, service: str, status: StartStatus) -> None:
    """Store the status and print it for the unit's journal, unless it only repeats that the start is waiting."""
    if status.outcome is StartOutcome.WAITING and last_start(paths, service) == status:
        return
    write_document(_file(paths, service), status)
    print(f"hostctl: {status.message}", flush=True)


def _file(paths: Paths, service: str) -> Path:
    return paths.starts / f"{service}.json"
