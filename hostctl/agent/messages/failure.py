"""Why something did not work. It stays data until it is printed.

Its code gives the cause, so nothing has to parse a message.
"""

from collections.abc import Iterable

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import StrEnum


class FailureCode(StrEnum):
    # Before anything stops.
    BUSY = "busy"
    STALE = "stale"
    DISK_FULL = "disk-full"
    ACCESS = "access"
    FLAGS = "flags"
    MODEL_DAMAGED = "model-damaged"
    PORT_TAKEN = "port-taken"
    # The guard.
    HELD = "held"
    DISPLACED = "displaced"
    NO_ROOM = "no-room"
    NOT_MOUNTED = "not-mounted"
    GPU_UNAVAILABLE = "gpu-unavailable"
    PEER_DOWN = "peer-down"
    NO_RECORD = "no-record"
    # The proof.
    EXITED = "exited"
    TIMED_OUT = "timed-out"
    BAD_ANSWER = "bad-answer"
    WRONG_GPU = "wrong-gpu"
    ON_CPU = "on-cpu"
    OUT_OF_MEMORY = "out-of-memory"
    # The monitor.
    HUNG = "hung"
    # The change itself.
    CANCELLED = "cancelled"
    CUT_OFF = "cut-off"
    SYSTEMD = "systemd"
    UNREACHABLE = "unreachable"
    OTHER = "other"


@frozen
class Failure:
    summary: str
    """The cause, on one line, and without the service's name."""
    code: FailureCode = FailureCode.OTHER
    service: str | None = None
    hint: str | None = None
    """The next step, as a sentence without its full stop."""
    log_tail: tuple[str, ...] = ()
    """The engine's last lines, with secrets masked."""

    @property
    def message(self) -> str:
        """The cause and the next step, for a place that already names the service."""
        if self.hint:
            return f"{self.summary.rstrip('.')}. {self.hint}"
        return self.summary

    @property
    def headline(self) -> str:
        """All but the log."""
        if self.service:
            return f"{self.service}: {self.message}"
        return self.message

    def describe(self) -> str:
        if not self.log_tail:
            return self.headline
        return "\n  | ".join([f"{self.headline.rstrip('.')}. Its last lines:", *self.log_tail])


def describe_failures(failures: Iterable[Failure]) -> str:
    return "\n".join(failure.describe() for failure in failures)
