"""The journal: a change as the controller sent it, with how the host stood before it."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import Change, ChangeStep
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.changes import JOURNAL_VERSION
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.paths import Paths


@frozen(kw_only=True)
class UnitBefore:
    running: bool
    """Or about to be."""
    active: bool
    invocation: str


@frozen(kw_only=True)
class Journal(Change):
    time: str
    began: float
    agent: str = ""
    """The folder of the agent that carries the change out."""
    units_before: dict[str, UnitBefore]
    """By service."""
    displaceable: tuple[ServiceRecord, ...] = ()
    """The services that were running, and that the change may stop to make room: they are on demand after it."""
    warnings: tuple[str, ...] = ()

    def was_running(self, step: ChangeStep) -> bool:
        return self.units_before[step.name].running


def read_journal(paths: Paths) -> Journal | None:
    return read_document(paths.journal, Journal, version=JOURNAL_VERSION)


def write_journal(paths: Paths, journal: Journal) -> None:
    write_document(paths.journal, journal, version=JOURNAL_VERSION)
