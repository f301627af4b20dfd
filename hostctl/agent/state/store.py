"""What was last committed on this host, and what a change is trying in its place."""

from dataclasses import field
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.migrations import migrate_committed
from hostctl.agent.state.paths import Paths

_VERSION = 2


@frozen(kw_only=True)
class Committed:
    number: int = 0
    """How many commits the host has had."""
    change: str | None = None
    """The id of the change that made this one."""
    services: dict[str, ServiceRecord] = field(default_factory=dict)
    retired: tuple[str, ...] = ()


def read_committed(paths: Paths) -> Committed:
    return _read(paths.committed) or Committed()


def write_committed(paths: Paths, committed: Committed) -> None:
    """This one rename is the commit."""
    write_document(paths.committed, committed, version=_VERSION)


def write_candidates(paths: Paths, services: dict[str, ServiceRecord]) -> None:
    """Hold every start to these records, until the change ends or the host boots."""
    write_document(paths.candidate_records, Committed(services=services), version=_VERSION)


def records_in_force(paths: Paths) -> dict[str, ServiceRecord]:
    """Return the records that a unit which starts now is held to."""
    return (_read(paths.candidate_records) or read_committed(paths)).services


def _read(path: Path) -> Committed | None:
    return read_document(path, Committed, version=_VERSION, migrate=migrate_committed)
