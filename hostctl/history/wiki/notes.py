"""Bringing one note up to date."""

import re
from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.history.problems import EditConflict, line_at
from hostctl.history.wiki import blocks, properties
from hostctl.history.wiki.properties import Properties

_CONFLICT = re.compile(
    r"^<<<<<<< [^\n]*\n(?P<ours>.*?)(?:^\|{7}[^\n]*\n.*?)?^=======\r?\n(?P<theirs>.*?)^>>>>>>> [^\n]*\n",
    re.MULTILINE | re.DOTALL,
)


@frozen
class Page:
    """All that hostctl has to say in one note. Blocks are by name: banners go on top, the others at the end."""

    properties: Properties = field(default_factory=dict)
    banners: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, str] = field(default_factory=dict)


def update(note: str, page: Page, overwrite: bool = False) -> str:
    """Return the note with hostctl's parts rewritten, or raise EditConflict. A moved block stays where it is."""
    if "\0" in note:
        raise EditConflict(1, "unreadable", "not UTF-8 text. Save it as UTF-8.")
    if overwrite:
        resolved = _resolve_conflicts(note, page)
        if resolved:
            return resolved
    found = blocks.find(note)
    for block in found:
        if block.edited and not overwrite:
            advice = "Move your text outside the markers, then run `hostctl wiki --overwrite`."
            message = f"the block {block.name} was edited by hand. {advice}"
            raise EditConflict(line_at(note, block.start), "edited-block", message)

    newline = "\r\n" if note[: note.find("\n") + 1].endswith("\r\n") else "\n"
    present = {block.name for block in found}
    note = blocks.replace(note, found, page.banners | page.blocks, newline)
    for name, body in page.blocks.items():
        if name not in present:
            note += _gap(note, newline) + blocks.render(name, body, newline) + newline
    note = properties.update(note, page.properties, newline)
    top = properties.body_start(note)
    banners = [blocks.render(name, body, newline) for name, body in page.banners.items() if name not in present]
    return note[:top] + "".join(banner + newline * 2 for banner in banners) + note[top:]


def _gap(note: str, newline: str) -> str:
    """Return what makes a blank line at the end of the note."""
    if not note or note.endswith(newline * 2):
        return ""
    return newline if note.endswith("\n") else newline * 2


def _resolve_conflicts(note: str, page: Page) -> str | None:
    """Return the updated note if both sides of a merge come to it, since they then differ only in generated text."""
    if not any(marker.kind == "conflict" for marker in blocks.find_markers(note)):
        return None
    sides = [_CONFLICT.sub(rf"\g<{side}>", note) for side in ("ours", "theirs")]
    if note in sides:
        return None
    try:
        ours, theirs = (update(side, page, overwrite=True) for side in sides)
    except EditConflict:
        return None
    return ours if ours == theirs else None
