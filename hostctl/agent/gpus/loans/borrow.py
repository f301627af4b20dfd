"""Running a loan's command as the user who has logged in, so that it outlives the connection.

The command writes to pipes of this process. Had it the connection's own, a dropped link would end it with SIGPIPE.
A link that falls silent takes no output until the host notices, so a command that prints megabytes can stall till then.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from typing import IO

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.gpus.loans.borrower import START_WITHIN_S, read_borrower, save_borrower
from hostctl.agent.system.processes import read_process

JOURNAL_TAG = "hostctl-loan"
# These are a shell's exit codes.
_CANNOT_RUN = 126
_NOT_FOUND = 127
_KILLED_BY = 128
_CHUNK = 1 << 16


def borrow_command(context: Context, arguments: list[str]) -> int:
    """Run the command that follows the loan's id, pass its output on, and return its exit status."""
    loan, *words = arguments
    borrower = read_borrower(context.paths, loan)
    if borrower is None or context.clock.monotonic() > borrower.start_by:
        raise Refused(f"the loan has lapsed, since its command did not start within {START_WITHIN_S} s. Run it again.")
    _outlive_the_terminal()
    # Python would keep its output back until a buffer is full, since it writes to a pipe.
    env = {"PYTHONUNBUFFERED": "1", **os.environ, **borrower.env}
    pipe = subprocess.PIPE
    try:
        command = subprocess.Popen(words, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
    except OSError as error:
        status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        save_borrower(context.paths, loan, replace(borrower, exit_status=status))
        advice = "Give a program's whole path, or for a line of shell: -- bash -lc 'LINE'"
        print(f"hostctl: {words[0]!r} could not be run: {error.strerror}.\n{advice}", file=sys.stderr)
        return status

    process = read_process(command.pid)
    borrower = replace(borrower, pid=command.pid, started=process.started if process else None)
    save_borrower(context.paths, loan, borrower)
    streams = [(command.stdout, sys.stdout.fileno()), (command.stderr, sys.stderr.fileno())]
    relays = [threading.Thread(target=_relay, args=each) for each in streams]
    for relay in relays:
        relay.start()
    status = command.wait()
    if status < 0:
        status = _KILLED_BY - status
    # The record has gone if `restore-gpu` ended this loan, and another has been made since.
    with suppress(OSError):
        save_borrower(context.paths, loan, replace(borrower, exit_status=status))
    for relay in relays:
        relay.join()
    return status


def _outlive_the_terminal() -> None:
    """Take no notice of a terminal's signals, in a way that the command does not inherit."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _relay(source: IO[bytes], descriptor: int) -> None:
    """Copy a stream to its end. Once nobody reads it any more, the rest goes to the journal."""
    unsent = _copy(source, descriptor)
    if not unsent:
        return
    # It has a session of its own, so that the terminal's signals do not reach it either.
    with subprocess.Popen(["systemd-cat", "-t", JOURNAL_TAG], stdin=subprocess.PIPE, start_new_session=True) as journal:
        assert journal.stdin is not None
        _copy(source, journal.stdin.fileno(), unsent)
    # Should the journal fail too, the command must still be able to write.
    while os.read(source.fileno(), _CHUNK):
        pass


def _copy(source: IO[bytes], descriptor: int, unsent: bytes = b"") -> bytes:
    """Write `unsent` and then the stream, until it ends or a write fails. Return what was read and not written."""
    while True:
        if not unsent:
            unsent = os.read(source.fileno(), _CHUNK)
        if not unsent:
            return b""
        try:
            written = os.write(descriptor, unsent)
        except OSError:
            return unsent
        unsent = unsent[written:]
