"""`hostctl free-gpu -- COMMAND`: running the command on the host that has lent its GPU, and ending the loan."""

import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.loans import END_LOAN, SIGNAL_BORROWER, LoanEndRequest, SignalRequest
from hostctl.errors import HostctlError, Unreadable
from hostctl.gpus.hold_calls import Say, ask_to_act
from hostctl.gpus.restore import not_started_warnings
from hostctl.inventory.model.fleet import Host
from hostctl.transport.attached import start_attached
from hostctl.transport.calls import ask

_SSH_FAILED = 255
_POLL_S = 0.05
# What each Ctrl-C sends, and what it says. The last is repeated.
_INTERRUPTS = (
    (signal.SIGINT, "interrupting the command; Ctrl-C again terminates it"),
    (signal.SIGTERM, "terminating the command; Ctrl-C again kills it"),
    (signal.SIGKILL, "killing the command"),
)


@frozen
class CommandOutcome:
    exit_status: int
    loan_has_ended: bool
    warnings: list[str]


def run_borrower(host: Host, loan: str, words: Sequence[str], timeout_s: float, say: Say) -> CommandOutcome:
    """Run the command to its end, and have the host bring back what it stopped.

    Raises Unreadable if the link broke before the command's exit status was known.
    """
    with _caught_signals() as caught, start_attached(host.connection, ["borrow", loan, *words]) as process:
        status = _wait_and_pass_signals(host, loan, process, caught, say)
    # Either ssh has failed, or the command has this status too. Only the host can tell.
    is_uncertain = status == _SSH_FAILED or status < 0
    try:
        reply = ask_to_act(host, END_LOAN, LoanEndRequest(loan, 0 if is_uncertain else timeout_s), say)
    except HostctlError as error:
        if is_uncertain and isinstance(error, Unreadable):
            raise _link_lost(host) from None
        if is_uncertain:
            raise
        return CommandOutcome(status, loan_has_ended=False, warnings=[str(error)])
    if is_uncertain:
        if reply.exit_status is None:
            raise _link_lost(host)
        status = reply.exit_status
    warnings = not_started_warnings(host, reply.not_started)
    if reply.waits_for:
        warnings.append(f"the loan goes on, and {host.name} will end it by itself: {reply.waits_for}")
    return CommandOutcome(status, loan_has_ended=reply.waits_for is None, warnings=warnings)


@contextmanager
def _caught_signals() -> Iterator[SimpleQueue[int]]:
    caught: SimpleQueue[int] = SimpleQueue()
    handlers = {}
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            handlers[number] = signal.signal(number, lambda number, frame: caught.put(number))
    try:
        yield caught
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _wait_and_pass_signals(
    host: Host, loan: str, process: subprocess.Popen[bytes], caught: SimpleQueue[int], say: Say
) -> int:
    interrupts = 0
    while process.poll() is None:
        try:
            number = caught.get(timeout=_POLL_S)
        except Empty:
            continue
        to_send = signal.SIGTERM
        if number == signal.SIGINT:
            to_send, remark = _INTERRUPTS[min(interrupts, len(_INTERRUPTS) - 1)]
            interrupts += 1
            say(remark)
        try:
            was_running = ask(host, SIGNAL_BORROWER, SignalRequest(loan, to_send.name), root=True).was_running
        except HostctlError as error:
            # A link that is down ends the process by itself, and another Ctrl-C may have ended only this call.
            say(f"{to_send.name} did not reach the command: {error}")
            continue
        if not was_running and (to_send is signal.SIGKILL or number == signal.SIGTERM):
            # Something that the command has left behind keeps its output open.
            process.kill()
    return process.returncode


def _link_lost(host: Host) -> Unreadable:
    return Unreadable(
        f"the link to {host.name} broke, so the command's outcome is unknown. If it still runs, its output now goes "
        f"to `journalctl -t hostctl-loan` there. {host.name} ends the loan by itself: see `hostctl status`."
    )
