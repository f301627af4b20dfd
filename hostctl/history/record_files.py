"""The files <wiki>/history/HOST.jsonl, which hold each host's events."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from hostctl.agent.messages.events import Event, StoredEvent
from hostctl.errors import InvalidInput
from hostctl.history import events
from hostctl.history.order import in_order
from hostctl.history.problems import WikiProblem
from hostctl.history.vault_files import locked, replace_file, short_path, unreadable, unwritable
from hostctl.inventory.model.fleet import Fleet

SUFFIX = ".jsonl"
GIT_ATTRIBUTES = b"# Two laptops both append, so a merge keeps the lines of both.\n*.jsonl merge=union\n"


def wiki_folder(fleet: Fleet) -> Path:
    """Return the wiki's absolute path, or raise InvalidInput if the fleet has no wiki."""
    if fleet.wiki is None:
        raise InvalidInput(
            "there is no inventory here, and so no wiki. Name one with -i, or write one with `hostctl init`."
        )
    return fleet.wiki.absolute()


def host_file(wiki: Path, host: str, suffix: str) -> Path:
    return wiki / "history" / (quote(host, safe="") + suffix)


def host_files(wiki: Path, suffix: str) -> list[Path]:
    return sorted((wiki / "history").glob(f"[!.]*{suffix}"))


def record_path(wiki: Path, host: str) -> Path:
    return host_file(wiki, host, SUFFIX)


def read_events(wiki: Path) -> tuple[list[Event], list[WikiProblem]]:
    """Return every host's events, oldest first, and the lines that could not be read."""
    records = []
    problems = []
    for path in host_files(wiki, SUFFIX):
        try:
            record = events.parse(path.read_bytes(), short_path(path))
        except OSError as error:
            problems.append(unreadable(path, error))
            continue
        records.append(record.events)
        problems += record.problems
    return in_order(records), problems


def has_event(wiki: Path, host: str, event_id: str) -> bool:
    """Return whether the record has this event. Only the lines that hold the id are parsed, since every deploy asks."""
    try:
        lines = record_path(wiki, host).read_bytes().split(b"\n")
    except OSError:
        return False
    wanted = event_id.encode()
    for line in lines:
        if wanted in line:
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                if json.loads(line)["id"] == event_id:
                    return True
    return False


def append(wiki: Path, host: str, documents: Iterable[StoredEvent]) -> tuple[int, list[WikiProblem]]:
    """Add the events that the host's record lacks, and return how many they were. No line is ever changed."""
    path = record_path(wiki, host)
    try:
        with locked(path.parent):
            data = path.read_bytes() if path.exists() else b""
            known = events.parse(data, short_path(path))
            newer_format = [problem for problem in known.problems if problem.code == "newer-format"]
            if newer_format:
                return 0, newer_format
            lines = events.new_lines(known.events, documents)
            if lines:
                _append_bytes(path, events.addition(data, lines))
    except OSError as error:
        return 0, [unwritable(path, error)]
    return len(lines), []


def _append_bytes(path: Path, addition: bytes) -> None:
    attributes = path.with_name(".gitattributes")
    if not path.exists() and not attributes.exists():
        replace_file(attributes, None, GIT_ATTRIBUTES)
    with path.open("ab") as file:
        file.write(addition)
        file.flush()
        os.fsync(file.fileno())
