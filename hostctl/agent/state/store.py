"""What was last committed on this host, and what a change is trying in its place."""

from dataclasses import field, replace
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
    """Return what has been committed, with the records of each running trial standing in for their own."""
    committed = read_lasting(paths)
    if not has_trials(paths):
        return committed
    # A host with no trial is spared this import.
    from hostctl.agent.state.trials import trials_in_force

    services = dict(committed.services)
    for trial in trials_in_force(paths):
        services |= trial.records
    return replace(committed, services=services)


def read_lasting(paths: Paths) -> Committed:
    """Return what a boot would go by. Only this may be written back, or a trial would last."""
    return _read(paths.committed) or Committed()


def has_trials(paths: Paths) -> bool:
    return any(paths.trials.glob("*.json"))


def records_in_use(paths: Paths) -> list[ServiceRecord]:
    """Return the records that run now, and those that come back after a trial."""
    return [*read_committed(paths).services.values(), *read_lasting(paths).services.values()]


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
