"""The note of a renamed or moved service follows it, and so do the links to that note.

Each step can be repeated, so the next rewrite of the wiki finishes what was cut off.
"""

import posixpath
from pathlib import Path

from hostctl.history.problems import EditConflict, WikiProblem
from hostctl.history.vault_files import read_note, replace_file, unwritable
from hostctl.history.wiki import blocks, layout, links, properties
from hostctl.history.wiki.markdown import text
from hostctl.history.wiki.note_index import NoteIndex, fold, is_note, portable, title
from hostctl.history.wiki.timeline import ServiceKey

_BLOCK_KINDS = ("service", "retired")


def carry_note(
    root: Path, files: list[str], path: str, old: ServiceKey, new: ServiceKey
) -> tuple[list[Path], list[WikiProblem]]:
    """Give the note at `path` to the service's new name. It is renamed too, unless its owner chose its name.

    Return the notes in which links were changed, and what went wrong.
    """
    new_path = _choose_path(root, files, path, old, new)
    retarget = links.Retarget(path, title(new_path), layout.default_title(old), layout.default_title(new))
    vault = NoteIndex(files)
    relinked = []
    problems = []
    for other in filter(is_note, files):
        try:
            note = read_note(root, other)
            changed = links.retarget(note, other, vault, retarget)
            _save(root / other, note, changed)
            if changed != note and other != path:
                relinked.append(root / other)
        except OSError as error:
            problems.append(unwritable(root / other, error))
    try:
        (root / path).replace(root / new_path)
        note = read_note(root, new_path)
        _save(root / new_path, note, _with_heading(_with_blocks_renamed(note, old, new), title(path), title(new_path)))
    except OSError as error:
        problems.append(unwritable(root / path, error))
    return relinked, problems


def _choose_path(root: Path, files: list[str], path: str, old: ServiceKey, new: ServiceKey) -> str:
    if fold(title(path)) != fold(portable(layout.default_title(old))):
        return path
    name = portable(layout.default_title(new))
    wanted = posixpath.join(posixpath.dirname(path), f"{name}.md")
    namesakes = [other for other in NoteIndex(files).find(name) if other != path]
    if any(other != wanted or _has_prose(root, other) for other in namesakes):
        return path
    return wanted


def _has_prose(root: Path, path: str) -> bool:
    """Whether a note has anything that hostctl could not write again."""
    try:
        note = read_note(root, path)
        found = blocks.find(note)
        rest = properties.update(blocks.replace(note, found, {}, "\n"), {}, "\n")
    except (OSError, EditConflict):
        return True
    words = [word for word in rest.split() if word != "---"]
    return any(block.edited for block in found) or words != f"# {text(title(path))}".split()


def _with_blocks_renamed(note: str, old: ServiceKey, new: ServiceKey) -> str:
    present = blocks.names(note)
    for kind in _BLOCK_KINDS:
        if layout.service_block(new, kind) not in present:
            note = blocks.rename(note, layout.service_block(old, kind), layout.service_block(new, kind))
    return note


def _with_heading(note: str, before: str, after: str) -> str:
    heading = f"# {text(before)}"
    lines = note.splitlines(keepends=True)
    return "".join(line.replace(heading, f"# {text(after)}") if line.rstrip() == heading else line for line in lines)


def _save(path: Path, old: str, new: str) -> None:
    if new != old:
        replace_file(path, old.encode(errors="surrogateescape"), new.encode(errors="surrogateescape"))
