"""Rewriting the wiki's pages, and checking them. Both need only the inventory and the wiki's own files."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.events import Event
from hostctl.history.hardware import read_hardware
from hostctl.history.lineage import trace_lineage
from hostctl.history.measurements import with_measurements
from hostctl.history.problems import EditConflict, WikiProblem, line_at
from hostctl.history.record_files import read_events, wiki_folder
from hostctl.history.vault_files import (
    list_files,
    locked,
    read_note,
    replace_file,
    short_path,
    unreadable,
    unwritable,
    vault_root,
)
from hostctl.history.wiki import blocks, links, moved_notes, notes, pages
from hostctl.history.wiki import stamp as wiki_stamp
from hostctl.history.wiki.layout import NoteLayout, service_block
from hostctl.history.wiki.markdown import text
from hostctl.history.wiki.note_index import NoteIndex, is_note, title
from hostctl.inventory.model.fleet import Fleet

# With part of the record out of reach, rewriting the pages would take true history off them.
BLOCKING = ("newer-format", "unreadable")
WRITERS = 8


@dataclass
class WikiReport:
    written: list[str] = field(default_factory=list)
    outside: list[str] = field(default_factory=list)
    """Those of the written notes that are not in the wiki's folder."""
    problems: list[WikiProblem] = field(default_factory=list)

    def add_written(self, path: Path, wiki: Path) -> None:
        name = short_path(path)
        self.written.append(name)
        if not path.is_relative_to(wiki):
            self.outside.append(name)

    def announcements(self) -> list[str]:
        return [f"Wrote into {path}, which is outside the wiki's folder." for path in dict.fromkeys(self.outside)]


@frozen
class NoteEdit:
    path: str
    old: str | None
    """It is None for a note that does not exist yet."""
    new: str


def rewrite(fleet: Fleet, overwrite: bool = False) -> WikiReport:
    """Bring the notes up to date. One that cannot be rewritten is left as it is, and reported."""
    wiki = wiki_folder(fleet)
    report = WikiReport()
    try:
        # The next notes are worked out while the disk takes the last ones.
        with locked(wiki), ThreadPoolExecutor(WRITERS) as pool:
            root = vault_root(wiki)
            stamp = wiki_stamp.compute_stamp(fleet, wiki)
            edits = _plan_edits(fleet, root, list_files(root), report, overwrite, moves_notes=True)
            for path, failure in pool.map(partial(_write, root), edits):
                if failure:
                    report.problems.append(failure)
                else:
                    report.add_written(path, wiki)
            wiki_stamp.remember(wiki, "" if report.problems else stamp)
    except OSError as error:
        report.problems.append(unwritable(wiki, error))
    return report


def _write(root: Path, edit: NoteEdit) -> tuple[Path, WikiProblem | None]:
    path = root / edit.path
    try:
        replace_file(path, None if edit.old is None else _encode(edit.old), _encode(edit.new))
    except OSError as error:
        return path, unwritable(path, error)
    return path, None


def check(fleet: Fleet) -> WikiReport:
    """Report stale notes and broken links. It writes nothing, and contacts no host."""
    root = vault_root(wiki_folder(fleet))
    report = WikiReport()
    files = list_files(root)
    for edit in _plan_edits(fleet, root, files, report, overwrite=False):
        report.problems.append(_report_stale(root, edit))
    texts = dict(_read_notes(root, files))
    generated = {path for path, note in texts.items() if blocks.names(note)}
    named = {problem.file for problem in report.problems if problem.code == "duplicate-name"}
    for problem in links.check(texts, NoteIndex(files), generated):
        if problem.code != "duplicate-name" or short_path(root / problem.file) not in named:
            report.problems.append(replace(problem, file=short_path(root / problem.file)))
    return report


def _plan_edits(
    fleet: Fleet, root: Path, files: list[str], report: WikiReport, overwrite: bool, moves_notes: bool = False
) -> Iterator[NoteEdit]:
    """Yield an edit for each note that is out of date, and add to the report whatever stands in the way.

    With `moves_notes`, it first brings the notes of renamed and moved services to their new names.
    """
    fleet = with_measurements(
        fleet, headers=False
    )  # A page must be the same on every laptop, whatever models lie there.
    wiki = wiki_folder(fleet)
    events, event_problems = read_events(wiki)
    hardware, hardware_problems = read_hardware(wiki)
    report.problems += event_problems + hardware_problems
    if any(problem.code in BLOCKING for problem in report.problems):
        return
    homes = _find_homes(root, files)
    if moves_notes and _move_notes(fleet, root, events, homes, report):
        files = list_files(root)
        homes = _find_homes(root, files)
    places = NoteLayout(NoteIndex(files), "/".join(wiki.relative_to(root).parts), homes)
    context = pages.build_context(fleet, events, hardware, places)
    report.problems += [replace(problem, file=short_path(root / problem.file)) for problem in places.problems]

    existing = set(files)
    for path, page in pages.pages(context):
        try:
            old = read_note(root, path) if path in existing else None
            new = notes.update(f"# {text(title(path))}\n" if old is None else old, page, overwrite)
        except OSError as error:
            report.problems.append(unreadable(root / path, error))
        except EditConflict as error:
            report.problems.append(WikiProblem(short_path(root / path), error.line, error.code, error.message))
        else:
            if new != old:
                yield NoteEdit(path, old, new)


def _find_homes(root: Path, files: list[str]) -> dict[str, list[str]]:
    """Return the notes in which each block is."""
    homes = defaultdict(list)
    for path, note in _read_notes(root, files):
        for name in blocks.names(note):
            homes[name].append(path)
    return dict(homes)


def _move_notes(fleet: Fleet, root: Path, events: list[Event], homes: dict[str, list[str]], report: WikiReport) -> bool:
    """Return whether any note was still under a name that its service has left, by the record and the inventory."""
    listed = {(service.host, service.name) for service in fleet.services()}
    moved = trace_lineage(events).moved
    left_behind = [
        old for old, new in moved.items() if old != new and old not in listed and service_block(old) in homes
    ]
    for old in left_behind:
        for path in homes[service_block(old)]:
            relinked, problems = moved_notes.carry_note(root, list_files(root), path, old, moved[old])
            report.problems += problems
            for note in relinked:
                report.add_written(note, wiki_folder(fleet))
    return bool(left_behind)


def _read_notes(root: Path, files: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each note's path and text. An unreadable one is reported only if hostctl has something to write in it."""
    for path in filter(is_note, files):
        try:
            yield path, read_note(root, path)
        except OSError:
            continue


def _report_stale(root: Path, edit: NoteEdit) -> WikiProblem:
    if edit.old is None:
        return WikiProblem(short_path(root / edit.path), None, "stale", "is missing. Run `hostctl wiki`.")
    line = _first_different_line(edit.old, edit.new)
    message = "no longer says what the inventory and the record do. Run `hostctl wiki`."
    return WikiProblem(short_path(root / edit.path), line, "stale", message)


def _first_different_line(old: str, new: str) -> int:
    pairs = zip(old.split("\n"), new.split("\n"), strict=False)
    for number, (old_line, new_line) in enumerate(pairs, 1):
        if old_line != new_line:
            return number
    return line_at(old, len(old))


def _encode(note: str) -> bytes:
    return note.encode(errors="surrogateescape")
