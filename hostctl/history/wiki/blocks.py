"""Finding and replacing hostctl's blocks in a note, and leaving every other byte as it is."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Literal

from hostctl.agent.frozen import frozen
from hostctl.history.problems import EditConflict, line_at

VERSION = 1
END = "<!-- hostctl:end -->"

_BEGIN = re.compile(r"<!-- hostctl:begin (\S+) (\d{1,9}) (\w+) -->")
_FENCE = r"(?P<lead>[ \t>]*+(?:(?:[-*+]|\d+[.)]) +)?)(?P<fence>`{3,}+|~{3,}+)(?P<info>[^\n]*)"
_COMMENT = r" {0,3}(?P<comment><!-- *hostctl:(?:begin|end)[^\r\n]*)"
# It is anchored on the newline and not on ^, which lets the search skip from line to line.
_MARKER_LINE = re.compile(rf"\n(?!\|)(?:{_FENCE}|{_COMMENT}|(?P<conflict><<<<<<< ))")


@frozen
class Marker:
    """A place that decides which text is hostctl's."""

    kind: Literal["comment", "conflict", "fence", "open-fence"]
    """A begin or end comment, the start of a merge conflict, a whole code block, or one that is never closed."""
    start: int
    end: int


@frozen
class Block:
    """Generated text, with its begin and end comments."""

    name: str
    start: int
    end: int
    body: str
    edited: bool


def find_markers(note: str) -> Iterator[Marker]:
    """Yield a note's markers in order. What looks like one inside a code block is only text."""
    opener = None
    # The added newline lets the first line match, and moves each offset up by one.
    for found in _MARKER_LINE.finditer("\n" + note.replace("\ufeff", " ", 1)):
        if opener:
            if _closes(found, opener):
                yield Marker("fence", opener.start(), found.end() - 1)
                opener = None
        elif found["fence"]:
            is_inline_code = found["fence"].startswith("`") and "`" in found["info"]
            if not is_inline_code:
                opener = found
        elif found["comment"]:
            start = found.start("comment") - 1
            yield Marker("comment", start, start + len(found["comment"].rstrip()))
        else:
            yield Marker("conflict", found.start(), found.end() - 1)
    if opener:
        yield Marker("open-fence", opener.start(), len(note))


def _closes(line: re.Match[str], opener: re.Match[str]) -> bool:
    if not line["fence"] or not line["fence"].startswith(opener["fence"]) or line["info"].strip():
        return False
    is_in_same_quote = line["lead"].replace(" ", "").replace("\t", "") == ">" * opener["lead"].count(">")
    extra_indent = len(line["lead"].expandtabs(4)) - len(opener["lead"].expandtabs(4))
    return is_in_same_quote and extra_indent <= 3


def find(note: str) -> list[Block]:
    """Return a note's blocks, or raise EditConflict if it is not certain which text is hostctl's."""
    blocks: dict[str, Block] = {}
    begin = None
    for marker in find_markers(note):
        if marker.kind == "fence":
            continue
        line = _marker_line(note, marker)
        if line != END:
            if begin:
                break
            begin = marker
        elif begin is None:
            raise _unpaired(note, marker, "this hostctl:end has no hostctl:begin")
        else:
            block = _block(note, begin, marker)
            if blocks.setdefault(block.name, block) is not block:
                raise _unpaired(note, begin, f"the block {block.name} is in this note twice")
            begin = None
    if begin:
        raise _unpaired(note, begin, "this hostctl:begin has no hostctl:end")
    return list(blocks.values())


def names(note: str) -> list[str]:
    """Return the names of the blocks that begin in a note, whatever state it is in."""
    if "hostctl:begin" not in note:
        return []
    lines = (note[marker.start : marker.end] for marker in find_markers(note) if marker.kind == "comment")
    return list(dict.fromkeys(found[1] for found in map(_BEGIN.fullmatch, lines) if found))


def _marker_line(note: str, marker: Marker) -> str:
    if marker.kind == "conflict":
        advice = "Resolve it; `hostctl wiki --overwrite` does so where only generated text is in conflict."
        raise EditConflict(line_at(note, marker.start), "merge-conflict", f"a merge conflict. {advice}")
    if marker.kind == "open-fence":
        message = "this code block is never closed, so it would swallow the generated text. Close it."
        raise EditConflict(line_at(note, marker.start), "unpaired-marker", message)
    line = note[marker.start : marker.end]
    if line != END and not _BEGIN.fullmatch(line):
        raise _unpaired(note, marker, "this marker is damaged")
    return line


def _unpaired(note: str, marker: Marker, cause: str) -> EditConflict:
    advice = "Mend the markers, or delete the generated text with them, and run `hostctl wiki`."
    return EditConflict(line_at(note, marker.start), "unpaired-marker", f"{cause}. {advice}")


def _block(note: str, begin: Marker, end: Marker) -> Block:
    name, version, digest = note[begin.start : begin.end].split()[2:5]
    if int(version) > VERSION:
        message = f"written by a newer hostctl (format {version}). Upgrade hostctl."
        raise EditConflict(line_at(note, begin.start), "newer-format", message)
    body = note[begin.end : end.start].replace("\r\n", "\n").strip()
    return Block(name, begin.start, end.end, body, edited=bool(body) and _digest(body) != digest)


def _digest(body: str) -> str:
    return hashlib.sha256(body.encode(errors="surrogateescape")).hexdigest()[:12]


def render(name: str, body: str, newline: str) -> str:
    block = f"<!-- hostctl:begin {name} {VERSION} {_digest(body)} -->\n\n{body}\n\n{END}"
    return block if newline == "\n" else block.replace("\n", newline)


def replace(note: str, blocks: list[Block], bodies: Mapping[str, str], newline: str) -> str:
    """Give each block its new body. One that has none goes, with the blank line that came with it."""
    for block in reversed(blocks):
        before = note[: block.start]
        after = note[block.end :]
        if block.name in bodies:
            note = before + render(block.name, bodies[block.name], newline) + after
        else:
            note = before + after.removeprefix(newline).removeprefix(newline)
    return note


def rename(note: str, old: str, new: str) -> str:
    """Return the note with another name for one of its blocks."""
    for marker in find_markers(note):
        found = _BEGIN.fullmatch(note, marker.start, marker.end)
        if found and found[1] == old:
            return note[: found.start(1)] + new + note[found.end(1) :]
    return note
