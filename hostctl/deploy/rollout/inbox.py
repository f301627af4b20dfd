"""What the main thread of a rollout waits for: the hosts' lines and results, and signals."""

import queue
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from hostctl.agent.frozen import frozen
from hostctl.deploy.rollout.results import HostResult

# Python runs a signal's handler only when the main thread wakes.
_WAKE_EVERY_S = 0.2


@frozen
class ProgressLine:
    host: str
    text: str


@frozen
class HostFinished:
    host: str
    result: HostResult


@frozen
class Interrupted:
    """Ctrl-C."""


@frozen
class Terminated:
    """SIGTERM. The process ends once the inbox is closed."""


Notice = ProgressLine | HostFinished | Interrupted | Terminated


class Inbox:
    def __init__(self) -> None:
        # Unlike other queues, this one may be filled by a signal's handler.
        self._notices: queue.SimpleQueue[Notice] = queue.SimpleQueue()

    def put(self, notice: Notice) -> None:
        self._notices.put(notice)

    def get(self) -> Notice:
        while True:
            with suppress(queue.Empty):
                return self._notices.get(timeout=_WAKE_EVERY_S)


@contextmanager
def open_inbox() -> Iterator[Inbox]:
    """Inside this block, a signal becomes a notice, and so cannot cut any code short."""
    inbox = Inbox()
    was_terminated = False

    def on_signal(number: int, frame: FrameType | None) -> None:
        nonlocal was_terminated
        if number == signal.SIGTERM:
            was_terminated = True
            inbox.put(Terminated())
        else:
            inbox.put(Interrupted())

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                previous_handlers[number] = signal.signal(number, on_signal)
    try:
        yield inbox
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if was_terminated:
            signal.raise_signal(signal.SIGTERM)
