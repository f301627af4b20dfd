"""Ending loose processes: TERM, then KILL. A PID that has passed to another process gets neither."""

import os
import signal
from contextlib import suppress

from hostctl.agent.messages.cards import Holder
from hostctl.agent.system.clock import Clock
from hostctl.agent.system.processes import read_process

GRACE_S = 10.0
_POLL_S = 0.02


def terminate(clock: Clock, holders: list[Holder], grace_s: float = GRACE_S) -> None:
    for holder in holders:
        _send_signal(holder, signal.SIGTERM)
        _send_signal(holder, signal.SIGCONT)  # One that was suspended with Ctrl-Z cannot act on TERM.
    deadline = clock.monotonic() + grace_s
    while any(map(is_alive, holders)) and clock.monotonic() < deadline:
        clock.sleep(_POLL_S)
    for holder in holders:
        _send_signal(holder, signal.SIGKILL)


def is_alive(holder: Holder) -> bool:
    process = read_process(holder.pid)
    return process is not None and process.started == holder.started and not process.zombie


def _send_signal(holder: Holder, number: int) -> None:
    with suppress(ProcessLookupError):
        if not hasattr(os, "pidfd_open"):  # The Pythons of uv and conda lack it.
            if is_alive(holder):
                os.kill(holder.pid, number)
            return
        # The descriptor is opened before the check, so it is certain to mean the process that was checked.
        descriptor = os.pidfd_open(holder.pid)
        try:
            if is_alive(holder):
                signal.pidfd_send_signal(descriptor, number)
        finally:
            os.close(descriptor)
