"""Keeps the hosts of a pipeline in step: none stops while another drains, and no new rank meets an old one.

The controller opens a gate once every host has reached it. A host whose controller has gone waits no longer.
"""

import time
from collections.abc import Callable, Iterable

from hostctl.agent.errors import AgentError
from hostctl.agent.protocol import Json
from hostctl.agent.system.files import text_of, write_atomically
from hostctl.agent.transaction.journal import Progress

DRAINED, STOPPED, UNDONE = GATES = ("drained", "stopped", "undone")
_ABSENT_S = 20
_POLL_S = 0.05


def attend(progress: Progress, opened: Iterable[str]) -> None:
    """The controller's sign of life, with every gate that it has opened."""
    write_atomically(progress.file("gates"), " ".join([str(time.monotonic()), *opened]))


def closed_gate(progress: Progress, opened: list[str]) -> str | None:
    gate: str | None = progress.latest("gate")
    return None if gate in opened else gate


def pass_gate(change: Json, gate: str, interrupt: Callable[[], None] = lambda: None) -> None:
    if not change.get("in_step"):
        return
    progress, began = Progress(change["id"]), time.monotonic()
    progress.add(gate=gate)
    try:
        while True:
            interrupt()
            heard, *opened = (text_of(progress.file("gates")) or "0").split()
            if gate in opened:
                return
            # Nothing has stopped before the first gate, and the controller may still be checking another host.
            if gate == DRAINED and time.monotonic() - max(began, float(heard)) > change["trial_s"]:
                raise AgentError(f"the controller did not take it further within {change['trial_s']:g} s")
            if gate != DRAINED and time.monotonic() - float(heard) > _ABSENT_S:
                return
            time.sleep(_POLL_S)
    finally:
        progress.add(gate=None)
