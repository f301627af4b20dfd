"""The change that is under way on this host, and the last one that ended."""

from hostctl.agent.context import Context
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.events import MONITOR_ACTIONS
from hostctl.agent.messages.outcome import Attempt, ChangeResult, RecentChanges, UnfinishedChange
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.events import last_event_id
from hostctl.agent.state.migrations import migrate_journal_header, migrate_last_change
from hostctl.agent.state.paths import CHANGE_UNIT, RECOVERY_UNIT, Paths
from hostctl.agent.system.systemd import is_running

JOURNAL_VERSION = 2
_RESULT_VERSION = 2


@frozen(kw_only=True)
class JournalHeader(Attempt):
    """The part of a journal that can be read whichever release wrote it."""

    version: int
    id: str
    agent: str
    """The folder of the agent that began the change."""


def read_journal_header(paths: Paths) -> JournalHeader | None:
    return read_document(paths.journal, JournalHeader, version=JOURNAL_VERSION, migrate=migrate_journal_header)


def read_last_change(paths: Paths) -> ChangeResult | None:
    return read_document(paths.last_change, ChangeResult, version=_RESULT_VERSION, migrate=migrate_last_change)


def write_last_change(paths: Paths, result: ChangeResult) -> None:
    write_document(paths.last_change, result, version=_RESULT_VERSION)


def change_is_running(context: Context) -> bool:
    """Whether a change, or the recovery of one, has a living process."""
    units = context.systemd.show([CHANGE_UNIT, RECOVERY_UNIT], ["ActiveState", "Job"])
    return any(is_running(unit) for unit in units.values())


def recent_changes(context: Context) -> RecentChanges:
    paths = context.paths
    under_way = None
    if header := read_journal_header(paths):
        # The journal is looked for again, since the change may have ended just now.
        cut_off = not change_is_running(context) and paths.journal.exists()
        under_way = UnfinishedChange(
            id=header.id, action=header.action, by=header.by, time=header.time, cut_off=cut_off
        )
    return RecentChanges(
        under_way=under_way,
        last=read_last_change(paths),
        last_event=last_event_id(paths),
        last_asked_event=last_event_id(paths, but_for=MONITOR_ACTIONS),
    )
