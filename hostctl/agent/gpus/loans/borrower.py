"""The record of the command that a GPU is lent to. It is in /run, so after a boot no command counts as running.

The user who runs the command writes it, so root takes nothing in it on trust.
"""

import json
import os
import pwd
import shutil
import signal
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.frozen import frozen
from hostctl.agent.handlers import handles
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.loans import SIGNAL_BORROWER, SignalReply, SignalRequest
from hostctl.agent.state.documents import write_document
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import make_folder
from hostctl.agent.system.processes import read_process
from hostctl.agent.system.shared_folders import open_plain_file

START_WITHIN_S = 60
# A command that was let in at the last moment has this long to record that it runs.
_MARGIN_S = 10
_LARGEST_RECORD = 1 << 16


@frozen(kw_only=True)
class Borrower:
    start_by: float
    """On the monotonic clock. The loan lapses if its command has not started by then."""
    env: dict[str, str]
    pid: int | None = None
    started: int | None = None
    """With the PID, it identifies the process for good."""
    exit_status: int | None = None

    def is_running(self) -> bool:
        if self.pid is None or self.exit_status is not None:
            return False
        process = read_process(self.pid)
        return process is not None and process.started == self.started and not process.zombie


def read_borrower(paths: Paths, loan: str) -> Borrower | None:
    """Return None if there is no record that can be read. The loan then ends as soon as its cards are free."""
    try:
        with os.fdopen(open_plain_file(_record_path(paths, loan), os.O_RDONLY), "rb") as record:
            return decode(Borrower, json.loads(record.read(_LARGEST_RECORD)))
    except (OSError, ValueError, RecursionError):
        return None


def save_borrower(paths: Paths, loan: str, borrower: Borrower) -> None:
    write_document(_record_path(paths, loan), borrower)


def expect_borrower(context: Context, loan: str, env: dict[str, str]) -> None:
    """Let the user who has logged in start this loan's command, and forget the commands of loans that have ended."""
    paths = context.paths
    current = {hold.loan.id for hold in read_holds(paths).values() if hold.loan}
    for folder in paths.borrowers.glob("*"):
        if folder.name not in current:
            shutil.rmtree(folder)
    make_folder(paths.borrowers / loan)
    save_borrower(paths, loan, Borrower(start_by=context.clock.monotonic() + START_WITHIN_S, env=env))
    os.chown(paths.borrowers / loan, _login_uid(), -1)


def why_command_keeps_loan(context: Context, loan: str) -> str | None:
    """Return None if the loan's command has ended, or can no longer start."""
    borrower = read_borrower(context.paths, loan)
    if borrower is None:
        return None
    if borrower.is_running():
        return f"its command is still running (pid {borrower.pid})"
    is_awaited = borrower.pid is None and borrower.exit_status is None
    if is_awaited and context.clock.monotonic() < borrower.start_by + _MARGIN_S:
        return f"its command has not started, and has {START_WITHIN_S} s to do so"
    return None


@handles(SIGNAL_BORROWER)
def signal_borrower(context: Context, request: SignalRequest) -> SignalReply:
    """Signal the command's process group, as a terminal does. Only the user ever asks for this."""
    borrower = read_borrower(context.paths, request.loan)
    if borrower is None or borrower.pid is None or not borrower.is_running():
        return SignalReply(was_running=False)
    if not _was_started_by(borrower.pid, (context.paths.borrowers / request.loan).stat().st_uid):
        return SignalReply(was_running=False)
    try:
        os.killpg(borrower.pid, signal.Signals[request.signal])
    except ProcessLookupError:
        return SignalReply(was_running=False)
    return SignalReply(was_running=True)


def _was_started_by(pid: int, uid: int) -> bool:
    """A command such as sudo becomes another user, and then only its parent tells."""
    process = read_process(pid)
    if process is None:
        return False
    parent = read_process(process.parent)
    return process.uid == uid or (parent is not None and parent.uid == uid)


def _record_path(paths: Paths, loan: str) -> Path:
    return paths.borrowers / loan / "borrower.json"


def _login_uid() -> int:
    """Return the user who became root to run this agent, or this user if nobody did."""
    if os.geteuid() == 0 and "SUDO_UID" in os.environ:
        return int(os.environ["SUDO_UID"])
    if os.geteuid() == 0 and "DOAS_USER" in os.environ:
        return pwd.getpwnam(os.environ["DOAS_USER"]).pw_uid
    return os.geteuid()
