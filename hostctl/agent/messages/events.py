"""One line of history, as a host and the wiki both store it."""

import time
from typing import Any, NamedTuple

from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.failure import Failure

EVENT_VERSION = 1
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
HOLD_ACTIONS = ("free-gpu", "restore-gpu")
MONITOR_ACTIONS = ("down", "recovered", "boot")
START_OF_LOG = ""

StoredEvent = dict[str, Any]
"""An event as the JSON object of its line, which may have fields that only a newer hostctl knows."""


class Event(NamedTuple):
    """Something that was done or tried on a host, or a person's note about it.

    It is a tuple and not a dataclass, because a history can hold a hundred thousand of them.
    """

    id: str
    time: str
    host: str
    action: str
    outcome: str
    service: str | None = None
    by: str | None = None
    reason: str | None = None
    change: str | None = None
    step: str | None = None
    changes: list[str] | None = None
    duration_s: float | None = None
    downtime_s: float | None = None
    requests_cut: int | None = None
    """How many requests its stop cut. Where the engine does not count them, these are connections."""
    error: str | None = None
    """All that went wrong, as it was printed."""
    failure: Failure | None = None
    """The first cause, as data."""
    gpus: list[str] | None = None
    running: bool | None = None
    on_demand: bool | None = None
    """Whether requests start and stop it from now on, which no event records. None leaves that as it was."""
    revision: str | None = None
    memory_mib: dict[str, int | None] | None = None
    successor: str | None = None
    formerly: str | None = None
    """The HOST/NAME that its service had until this rename or move. That one's history is now this one's."""
    becomes: str | None = None
    """The HOST/NAME under which its service goes on, after this rename or move has removed it here."""
    date: str | None = None
    unit: str | None = None
    details: dict[str, Any] | None = None
    """What is particular to its action, such as a benchmark's results."""
    follows: str | None = None
    """The id of the event before it in its host's log, or START_OF_LOG. It is set when the event is collected."""

    @property
    def day(self) -> str:
        """The day that the event is about, which its author may have set back."""
        return self.date or self.time[:10]

    @property
    def when(self) -> str:
        """To the minute, unless only the day is known."""
        return self.date or f"{self.time[:10]} {self.time[11:16]}"

    @property
    def retires(self) -> bool:
        return (self.step or self.action) == "retire" and self.outcome == "done"


def encode_event(event: Event) -> StoredEvent:
    """Return the JSON object that is stored for an event. Fields that are None are left out."""
    fields = {name: value for name, value in encode(event).items() if value is not None}
    return {"version": EVENT_VERSION, **fields}


def format_time(seconds: float) -> str:
    """Return a moment in seconds since 1970 as events and records state it."""
    return time.strftime(TIME_FORMAT, time.gmtime(seconds))


def describe_time(timestamp: str) -> str:
    """Return a time of the record as people read it: to the minute, and with its zone."""
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"
