"""One change at a time on a host. A change that outlives its caller holds the lock through its journal."""

import fcntl
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.outcome import Attempt
from hostctl.agent.state.changes import JOURNAL_VERSION, change_is_running, read_journal_header
from hostctl.agent.system.files import make_folder
from hostctl.agent.system.programs import run_program

WAKE = "wake"
IDLE = "idle"
# Whoever has the lock may be loading a large model.
LONGEST_WAIT_S = 1800
_POLL_S = 0.1


@contextmanager
def host_lock(context: Context, action: str, by: str, *, wait_s: float | None = None) -> Iterator[None]:
    """Hold the host's lock, or raise Refused if another change still has it after `wait_s`.

    Without `wait_s` it waits only for the gateway's wakes and idles, which no operator can plan around.
    A change that was cut off is finished or undone first, so the holder always starts from a settled host.
    """
    make_folder(context.paths.run)
    # Anyone who can open the file can lock it, so only root may.
    with os.fdopen(os.open(context.paths.lock, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600), "a+") as lock:
        os.fchmod(lock.fileno(), 0o600)
        _wait_to_lock(context, lock, wait_s)
        lock.truncate(0)
        print(json.dumps(encode(Attempt(action=action, by=by, time=context.clock.timestamp()))), file=lock, flush=True)
        _end_cut_off_change(context)
        yield


def _wait_to_lock(context: Context, lock: TextIO, wait_s: float | None) -> None:
    began = context.clock.monotonic()
    has_said = False
    while holder := _try_to_lock(context, lock):
        if context.clock.monotonic() - began >= _patience_s(holder, wait_s):
            hint = "Try again when that has ended; `hostctl status` shows it."
            raise Refused(Failure(f"busy with {holder.describe()}", FailureCode.BUSY, hint=hint))
        if holder.action == WAKE and not has_said:
            context.say("waiting for an on-demand service to load")
            has_said = True
        context.clock.sleep(_POLL_S)


def _patience_s(holder: Attempt, wait_s: float | None) -> float:
    if wait_s is not None:
        return wait_s
    return LONGEST_WAIT_S if holder.action in (WAKE, IDLE) else 0


@contextmanager
def planning_lock(context: Context, *, wait: bool) -> Iterator[bool]:
    """Yield whether the lock was taken. It keeps the monitor from starting a unit that a change has just found stopped.

    A change holds it until its journal says which services it is about. The monitor holds it only to queue a start.
    """
    make_folder(context.paths.run)
    with os.fdopen(os.open(context.paths.planning_lock, os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = True
        except BlockingIOError:
            is_locked = False
        yield is_locked


def _try_to_lock(context: Context, lock: TextIO) -> Attempt | None:
    """Take the lock and return None, or say who has it."""
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return _read_holder(context)
    header = read_journal_header(context.paths)
    if header and change_is_running(context):
        fcntl.flock(lock, fcntl.LOCK_UN)
        return header
    return None


def _read_holder(context: Context) -> Attempt:
    note = context.paths.lock.read_text()
    if not note:
        # Its holder is about to write it.
        context.clock.sleep(_POLL_S)
        note = context.paths.lock.read_text()
    if not note:
        return Attempt(action="another change", by="someone", time=context.clock.timestamp())
    return decode(Attempt, json.loads(note))


def _end_cut_off_change(context: Context) -> None:
    header = read_journal_header(context.paths)
    if header is None:
        return
    if header.version == JOURNAL_VERSION:
        # This is slow to import, and a request may be waiting for a wake.
        from hostctl.agent.transaction.recover import recover

        recover(context)
    else:
        # Only the release that wrote a journal knows all that it means, and that agent is still installed.
        run_program([sys.executable, "-I", header.agent, "recover"])
