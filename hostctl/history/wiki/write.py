"""Rewriting the wiki's pages, and checking them. Both need only the inventory and the wiki's own files."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from hostctl.errors import InvalidInput
from hostctl.history import record_files
from hostctl.history.measurements import informed
from hostctl.history.problems import Problem, Untouchable, line_at
from hostctl.history.vault_files import (
    list_files,
    locked,
    read_note,
    replace_file,
    shown,
    unreadable,
    unwritable,
    vault_root,
)
from hostctl.history.wiki import blocks, links, notes, pages
from hostctl.history.wiki import stamp as wiki_stamp
from hostctl.history.wiki.layout import Layout
from hostctl.history.wiki.markdown import text
from hostctl.history.wiki.note_index import Vault, is_note, title
from hostctl.inventory.model.fleet import Fleet

# With part of the record out of reach, rewriting the pages would take true history off them.
BLOCKING = ("newer-format", "unreadable")
WRITERS = 8


@dataclass
class Report:
    written: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    path: str
    old: str | None
    new: str


def wiki_of(fleet: Fleet) -> Path:
    if fleet.wiki is None:
        raise InvalidInput(
            "there is no inventory here, and so no wiki. Name one with -i, or write one with `hostctl init`."
        )
    return fleet.wiki.absolute()


@contextmanager
def _without_cycle_collector() -> Iterator[None]:
    """Events hold no cycles, and searching a long record for them again and again is a third of the work."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_cycle_collector()
def rewrite(fleet: Fleet, overwrite: bool = False) -> Report:
    """A note that cannot be rewritten is left as it is and reported; the others are still brought up to date."""
    wiki, report = wiki_of(fleet), Report()
    try:
        # The next notes are worked out while the disk takes the last ones.
        with locked(wiki), ThreadPoolExecutor(WRITERS) as pool:
            root, stamp = vault_root(wiki), wiki_stamp.stamp_of(fleet, wiki)
            changes = _changes(fleet, root, list_files(root), report, overwrite)
            for path, failure in pool.map(partial(_write, root), changes):
                if failure:
                    report.problems.append(failure)
                else:
                    report.written.append(shown(path))
            wiki_stamp.remember(wiki, "" if report.problems else stamp)
    except OSError as error:
        report.problems.append(unwritable(wiki, error))
    return report


def _write(root: Path, change: Change) -> tuple[Path, Problem | None]:
    path = root / change.path
    try:
        replace_file(path, None if change.old is None else _encode(change.old), _encode(change.new))
    except OSError as error:
        return path, unwritable(path, error)
    return path, None


@_without_cycle_collector()
def check(fleet: Fleet) -> Report:
    """Writes nothing, and contacts no host."""
    root, report = vault_root(wiki_of(fleet)), Report()
    files = list_files(root)
    for change in _changes(fleet, root, files, report, overwrite=False):
        report.problems.append(_stale(root, change))
    texts = dict(_read_notes(root, files))
    generated = {path for path, note in texts.items() if "hostctl:begin" in note and blocks.names(note)}
    named = {problem.file for problem in report.problems if problem.code == "duplicate-name"}
    for problem in links.check(texts, Vault(files), generated):
        if problem.code != "duplicate-name" or shown(root / problem.file) not in named:
            report.problems.append(replace(problem, file=shown(root / problem.file)))
    return report


def _changes(fleet: Fleet, root: Path, files: list[str], report: Report, overwrite: bool) -> Iterator[Change]:
    fleet = informed(fleet, headers=False)  # A page must be the same on every laptop, whatever models lie there.
    wiki = wiki_of(fleet)
    events, event_problems = record_files.read_events(wiki)
    hardware, hardware_problems = record_files.read_hardware(wiki)
    report.problems += event_problems + hardware_problems
    if any(problem.code in BLOCKING for problem in report.problems):
        return
    homes: dict[str, list[str]] = defaultdict(list)
    for path, note in _read_notes(root, files):
        for name in blocks.names(note) if "hostctl:begin" in note else ():
            homes[name].append(path)
    places = Layout(Vault(files), "/".join(wiki.relative_to(root).parts), dict(homes))
    site = pages.survey(fleet, events, hardware, places)
    report.problems += [replace(problem, file=shown(root / problem.file)) for problem in places.problems]

    existing = set(files)
    for path, page in pages.pages(site):
        try:
            old = read_note(root, path) if path in existing else None
            new = notes.update(f"# {text(title(path))}\n" if old is None else old, page, overwrite)
        except OSError as error:
            report.problems.append(unreadable(root / path, error))
        except Untouchable as error:
            report.problems.append(Problem(shown(root / path), error.line, error.code, error.message))
        else:
            if new != old:
                yield Change(path, old, new)


def _read_notes(root: Path, files: list[str]) -> Iterator[tuple[str, str]]:
    """An unreadable note is passed over here, and reported only if hostctl has something to write in it."""
    for path in filter(is_note, files):
        try:
            yield path, read_note(root, path)
        except OSError:
            continue


def _stale(root: Path, change: Change) -> Problem:
    if change.old is None:
        return Problem(shown(root / change.path), None, "stale", "is missing. Run `hostctl wiki`.")
    lines = zip(change.old.split("\n"), change.new.split("\n"), strict=False)
    line = next(
        (number for number, (old, new) in enumerate(lines, 1) if old != new), line_at(change.old, len(change.old))
    )
    message = "no longer says what the inventory and the record do. Run `hostctl wiki`."
    return Problem(shown(root / change.path), line, "stale", message)


def _encode(note: str) -> bytes:
    return note.encode(errors="surrogateescape")
