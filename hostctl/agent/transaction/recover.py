"""Ending a change that a kill or a boot has cut off."""

from hostctl.agent.context import Context
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.state.store import read_committed
from hostctl.agent.system.files import remove
from hostctl.agent.transaction.change_log import ChangeLog
from hostctl.agent.transaction.complete import complete
from hostctl.agent.transaction.homes import return_home
from hostctl.agent.transaction.install_units import restore_committed
from hostctl.agent.transaction.journal import read_journal
from hostctl.agent.transaction.report import end_change
from hostctl.agent.transaction.roll_back import roll_back

_REBOOTED = Failure(
    "the host rebooted or lost power before the commit, and booted what was last proved", FailureCode.CUT_OFF
)
_KILLED = Failure("the change was killed, or hung, before its commit", FailureCode.CUT_OFF)


def recover_command(context: Context, arguments: list[str]) -> int:
    if not context.paths.journal.exists():
        return 0
    # A host that is shutting down starts nothing, so its next boot does the recovery.
    if context.systemd.systemctl("is-system-running", check=False).stdout.strip() != "stopping":
        recover(context, at_boot="boot" in arguments)
    return 0


def recover(context: Context, *, at_boot: bool = False) -> None:
    """End the change in the journal: finish it if it was committed, and otherwise undo it."""
    journal = read_journal(context.paths)
    if journal is None:
        return
    if read_committed(context.paths).change == journal.id:
        complete(context, journal, at_boot=at_boot)
    elif at_boot:
        # The candidates went with /run, and the units that are still enabled start as soon as this has ended.
        remove(context.paths.reserve)
        return_home(context.paths, journal)
        restore_committed(context, journal.steps)
        end_change(context, journal, Outcome.ROLLED_BACK, [_REBOOTED])
    else:
        roll_back(context, journal, ChangeLog(context, journal.id).failures() or (_KILLED,))
