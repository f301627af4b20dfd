"""The record: one JSON event a line, only ever appended to, and merged by id."""

import codecs
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, NamedTuple

from hostctl.history.problems import Problem

VERSION = 1
TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
CONFLICT_MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")


class Event(NamedTuple):
    """A tuple rather than a dataclass, because a record can hold a hundred thousand of them."""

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
    error: str | None = None
    gpus: list[str] | None = None
    running: bool | None = None
    revision: str | None = None
    memory_mib: dict[str, Any] | None = None
    successor: str | None = None
    date: str | None = None
    unit: str | None = None
    details: dict[str, Any] | None = None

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


_FIELDS = Event._fields
_REQUIRED = _FIELDS[:5]
_TYPES: dict[str, tuple[type, ...]] = dict.fromkeys(_FIELDS, (str,)) | {
    "changes": (list,),
    "gpus": (list,),
    "duration_s": (int, float),
    "downtime_s": (int, float),
    "running": (bool,),
    "memory_mib": (dict,),
    "details": (dict,),
}


class NewerFormat(ValueError):
    def __init__(self, version: object) -> None:
        super().__init__(f"written by a newer hostctl (format {version!r}). Upgrade hostctl")


@dataclass(frozen=True)
class Record:
    events: dict[str, Event] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def parse(data: bytes, file: str) -> Record:
    """Read every event that can be read, on both sides of a merge conflict too, and name each line that cannot."""
    from pydantic_core import from_json

    record = Record()
    sound_shapes: set[tuple[type, ...]] = set()
    for number, line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not (line := line.strip()):
            continue
        try:
            try:
                # It is the quicker, and keeps one copy of each name. Half of a surrogate pair is too much for it.
                document = from_json(line)
            except ValueError:
                document = json.loads(line.decode())
            event = _event(document, sound_shapes)
        except NewerFormat as error:
            return Record(record.events, [Problem(file, number, "newer-format", f"{error}.")])
        except (ValueError, OverflowError, RecursionError) as error:
            record.problems.append(_damage(file, number, line, error))
            continue
        first = record.events.setdefault(event.id, event)
        if first is not event and first != event:
            message = "an earlier line has this id and says something else. That one is used: delete the wrong one."
            record.problems.append(Problem(file, number, "damaged-record", message))
    return record


def _damage(file: str, number: int, line: bytes, error: Exception) -> Problem:
    if line.startswith(CONFLICT_MARKERS):
        message = "a merge-conflict marker. The events on both sides were read: keep them all, and delete this line."
        return Problem(file, number, "merge-conflict", message)
    cause = "cut off, or not JSON" if isinstance(error, json.JSONDecodeError) else error
    message = f"not an event ({cause}). Mend or delete the line; `hostctl wiki` collects a host's own events again."
    return Problem(file, number, "damaged-record", message)


def _event(document: Any, sound_shapes: set[tuple[type, ...]]) -> Event:
    if not isinstance(document, dict):
        raise ValueError("a line holds one JSON object")
    if (version := document.get("version", VERSION)) != VERSION:
        newer = isinstance(version, int) and version > VERSION
        raise NewerFormat(version) if newer else ValueError(f"its version is not the number {VERSION}")
    event = tuple.__new__(Event, map(document.get, _FIELDS))
    if (shape := tuple(map(type, event))) not in sound_shapes:
        _check_types(event)
        sound_shapes.add(shape)
    for words in (event.changes, event.gpus):
        for word in words or ():
            if not isinstance(word, str):
                raise ValueError("changes and gpus are lists of strings")
    if event.date is not None:
        event = event._replace(date=datetime.fromisoformat(event.date).date().isoformat())
    moment = datetime.fromisoformat(event.time)
    if event.time[10::9] != "TZ":
        # One spelling, so that times sort as text.
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        event = event._replace(time=moment.strftime(TIME_FORMAT))
    return event


def _check_types(event: Event) -> None:
    for name, value in event._asdict().items():
        if value is None and name in _REQUIRED:
            raise ValueError(f"it has no {name}")
        if value is not None and type(value) not in _TYPES[name]:
            raise ValueError(f"its {name} has the wrong type")


def addition(data: bytes, known: Iterable[str], documents: Iterable[Mapping[str, Any]]) -> bytes:
    """What to append to `data` so that it holds each of these events. A torn last line is closed, never joined."""
    seen, lines = set(known), []
    for document in documents:
        if document["id"] not in seen:
            seen.add(document["id"])
            lines.append(json.dumps(document).encode() + b"\n")
    torn = bool(lines and data) and not data.endswith(b"\n")
    return b"\n" * torn + b"".join(lines)


def in_order(records: Iterable[Record]) -> list[Event]:
    """Oldest first. Events of the same second keep the order in which their host wrote them."""
    return sorted((event for record in records for event in record.events.values()), key=attrgetter("time"))
