"""The files of <wiki>/history: each host's events, and what it last said of its hardware."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hostctl.history import events as record
from hostctl.history import hardware
from hostctl.history.events import Event, Record
from hostctl.history.hardware import Hardware
from hostctl.history.problems import Problem
from hostctl.history.vault_files import locked, replace_file, shown, unreadable, unwritable

EVENTS, HARDWARE = ".jsonl", ".hardware.json"
GIT_ATTRIBUTES = b"# Two laptops both append, so a merge keeps the lines of both.\n*.jsonl merge=union\n"


def path_of(wiki: Path, host: str, suffix: str = EVENTS) -> Path:
    return wiki / "history" / (quote(host, safe="") + suffix)


def read_events(wiki: Path) -> tuple[list[Event], list[Problem]]:
    """Every host's events, oldest first, and the lines that could not be read."""
    records = [_read(path) for path in sorted((wiki / "history").glob(f"[!.]*{EVENTS}"))]
    return record.in_order(records), [problem for one in records for problem in one.problems]


def _read(path: Path) -> Record:
    try:
        return record.parse(path.read_bytes(), shown(path))
    except OSError as error:
        return Record(problems=[unreadable(path, error)])


def has_event(wiki: Path, host: str, event_id: str) -> bool:
    """Quick enough for a deploy that changes nothing: only the lines that hold the id are parsed."""
    try:
        lines = path_of(wiki, host).read_bytes().split(b"\n")
    except OSError:
        return False
    wanted = event_id.encode()
    for line in (line for line in lines if wanted in line):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            if json.loads(line)["id"] == event_id:
                return True
    return False


def append(wiki: Path, host: str, documents: Sequence[Mapping[str, Any]]) -> tuple[int, list[Problem]]:
    """Add the events that the host's record lacks, and say how many they were. No line is ever changed."""
    path = path_of(wiki, host)
    if not documents:
        return 0, []
    try:
        with locked(path.parent):
            data = path.read_bytes() if path.exists() else b""
            known = record.parse(data, shown(path))
            if newer := [problem for problem in known.problems if problem.code == "newer-format"]:
                return 0, newer
            addition = record.addition(data, known.events, documents)
            if addition:
                _append_bytes(path, addition)
    except OSError as error:
        return 0, [unwritable(path, error)]
    return addition.lstrip().count(b"\n"), []


def _append_bytes(path: Path, addition: bytes) -> None:
    attributes = path.with_name(".gitattributes")
    if not path.exists() and not attributes.exists():
        replace_file(attributes, None, GIT_ATTRIBUTES)
    with path.open("ab") as file:
        file.write(addition)
        file.flush()
        os.fsync(file.fileno())


def read_hardware(wiki: Path) -> tuple[dict[str, Hardware], list[Problem]]:
    hosts, problems = {}, []
    for path in sorted((wiki / "history").glob(f"[!.]*{HARDWARE}")):
        try:
            hosts[unquote(path.name.removesuffix(HARDWARE))] = hardware.load(json.loads(path.read_bytes()))
        except OSError as error:
            problems.append(unreadable(path, error))
        except (ValueError, RecursionError) as error:
            problems.append(_damaged_hardware(path, error))
    return hosts, problems


def save_hardware(wiki: Path, host: str, description: Mapping[str, Any]) -> list[Problem]:
    path = path_of(wiki, host, HARDWARE)
    try:
        old = path.read_bytes() if path.exists() else None
        before = hardware.load(json.loads(old)) if old else None
        now = hardware.load(description)
        if description["gpus"] is None and before:
            # A driver that cannot be read today has not taken the cards away. Who holds them is unknown, though.
            now = replace(now, gpus=tuple(replace(card, holders=()) for card in before.gpus))
        if now != before:
            replace_file(path, old, hardware.dump(now))
    except OSError as error:
        return [unwritable(path, error)]
    except (ValueError, RecursionError) as error:
        return [_damaged_hardware(path, error)]
    return []


def _damaged_hardware(path: Path, error: Exception) -> Problem:
    if isinstance(error, record.NewerFormat):
        return Problem(shown(path), None, "newer-format", f"{error}.")
    message = "damaged, or in a merge conflict. Delete the file: `hostctl wiki` reads the host again."
    return Problem(shown(path), getattr(error, "lineno", None), "damaged-record", message)
