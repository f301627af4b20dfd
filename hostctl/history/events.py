"""The format of the record: one JSON event a line, only ever appended to, and merged by id."""

import codecs
import json
from collections.abc import Iterable
from dataclasses import field
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import Malformed, decode
from hostctl.agent.messages.events import EVENT_VERSION, TIME_FORMAT, Event, StoredEvent
from hostctl.agent.messages.failure import Failure
from hostctl.history.problems import NewerFormat, WikiProblem

CONFLICT_MARKERS = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")
LOG_PREFIX = "  | "

_REQUIRED_FIELDS = [name for name in Event._fields if name not in Event._field_defaults]
_FIELD_TYPES: dict[str, tuple[type, ...]] = dict.fromkeys(Event._fields, (str,)) | {
    "changes": (list,),
    "gpus": (list,),
    "duration_s": (int, float),
    "downtime_s": (int, float),
    "requests_cut": (int,),
    "running": (bool,),
    "on_demand": (bool,),
    "failure": (dict,),
    "memory_mib": (dict,),
    "details": (dict,),
}


@frozen
class ParsedRecord:
    events: dict[str, Event] = field(default_factory=dict)
    """By id, in the order of their lines."""
    problems: list[WikiProblem] = field(default_factory=list)


def parse(data: bytes, file: str) -> ParsedRecord:
    """Read every event that can be read, on both sides of a merge conflict too, and name each line that cannot."""
    # It takes long to import, and a deploy that changes nothing parses no record.
    from pydantic_core import from_json

    record = ParsedRecord()
    checked_types: set[tuple[type, ...]] = set()
    for number, raw_line in enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        line = raw_line.strip()
        if not line:
            continue
        try:
            try:
                # This parser is quicker than json's and keeps one copy of each key, but refuses a lone surrogate.
                document = from_json(line)
            except ValueError:
                document = json.loads(line.decode())
            event = _decode_event(document, checked_types)
        except NewerFormat as error:
            return ParsedRecord(record.events, [WikiProblem(file, number, "newer-format", f"{error}.")])
        except (ValueError, OverflowError, RecursionError) as error:
            record.problems.append(_damaged_line(file, number, line, error))
            continue
        first = record.events.setdefault(event.id, event)
        # Of two laptops that collected the same event, only one may have noted what it follows.
        if first is not event and first != event._replace(follows=first.follows):
            message = "an earlier line has this id and says something else. That one is used: delete the wrong one."
            record.problems.append(WikiProblem(file, number, "damaged-record", message))
    return record


def new_lines(known_ids: Iterable[str], documents: Iterable[StoredEvent]) -> list[bytes]:
    """Return one line for each of these events that is not known yet."""
    seen = set(known_ids)
    lines = []
    for document in documents:
        if document["id"] not in seen:
            seen.add(document["id"])
            lines.append(json.dumps(document).encode() + b"\n")
    return lines


def addition(data: bytes, lines: list[bytes]) -> bytes:
    """Return what to append to `data` to add these lines. A torn last line is closed, and never joined."""
    if lines and data and not data.endswith(b"\n"):
        return b"\n" + b"".join(lines)
    return b"".join(lines)


def first_failure(event: Event) -> Failure | None:
    """Return an event's first cause. An event that was stored without `failure` has it at the top of its `error`."""
    if event.failure or not event.error:
        return event.failure
    first_line, *others = event.error.splitlines()
    log = takewhile(lambda line: line.startswith(LOG_PREFIX), others)
    log_tail = tuple(line.removeprefix(LOG_PREFIX) for line in log)
    return Failure(first_line.removesuffix(" Its last lines:"), log_tail=log_tail)


def _damaged_line(file: str, number: int, line: bytes, error: Exception) -> WikiProblem:
    if line.startswith(CONFLICT_MARKERS):
        message = "a merge-conflict marker. The events on both sides were read: keep them all, and delete this line."
        return WikiProblem(file, number, "merge-conflict", message)
    cause = "cut off, or not JSON" if isinstance(error, json.JSONDecodeError) else error
    message = f"not an event ({cause}). Mend or delete the line; `hostctl wiki` collects a host's own events again."
    return WikiProblem(file, number, "damaged-record", message)


def _decode_event(document: Any, checked_types: set[tuple[type, ...]]) -> Event:
    """Return the event in a line's JSON value, or raise ValueError.

    The general `decode` is too slow for a long record. Its lines have few combinations of field types, so each
    combination is checked once and then remembered in `checked_types`.
    """
    if not isinstance(document, dict):
        raise ValueError("a line holds one JSON object")
    version = document.get("version", EVENT_VERSION)
    if version != EVENT_VERSION:
        if isinstance(version, int) and version > EVENT_VERSION:
            raise NewerFormat(version)
        raise ValueError(f"its version is not the number {EVENT_VERSION}")
    event = Event._make(map(document.get, Event._fields))
    types = tuple(map(type, event))
    if types not in checked_types:
        _check_types(event)
        checked_types.add(types)
    for words in (event.changes, event.gpus):
        for word in words or ():
            if not isinstance(word, str):
                raise ValueError("changes and gpus are lists of strings")
    if event.failure is not None:
        event = event._replace(failure=_decode_failure(document["failure"]))
    return _with_standard_times(event)


def _with_standard_times(event: Event) -> Event:
    if event.date is not None:
        event = event._replace(date=datetime.fromisoformat(event.date).date().isoformat())
    moment = datetime.fromisoformat(event.time)
    # Times sort as text only if all are spelled as TIME_FORMAT has it, with the T and the Z in these places.
    if event.time[10:11] != "T" or event.time[19:] != "Z":
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        event = event._replace(time=moment.strftime(TIME_FORMAT))
    return event


def _check_types(event: Event) -> None:
    for name, value in event._asdict().items():
        if value is None and name in _REQUIRED_FIELDS:
            raise ValueError(f"it has no {name}")
        if value is not None and type(value) not in _FIELD_TYPES[name]:
            raise ValueError(f"its {name} has the wrong type")


def _decode_failure(document: Any) -> Failure | None:
    """A newer hostctl may have used a code that this one lacks. The event's `error` still tells the cause."""
    try:
        return decode(Failure, document)
    except Malformed:
        return None
