"""Finding and replacing hostctl's blocks in a note, and leaving every other byte as it is."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hostctl.history.problems import Untouchable, line_at

VERSION = 1
END = "<!-- hostctl:end -->"

_BEGIN = re.compile(r"<!-- hostctl:begin (\S+) (\d{1,9}) (\w+) -->")
_FENCE = r"(?P<lead>[ \t>]*+(?:(?:[-*+]|\d+[.)]) +)?)(?P<fence>`{3,}+|~{3,}+)(?P<info>[^\n]*)"
_MARKER = r" {0,3}(?P<marker><!-- *hostctl:(?:begin|end)[^\r\n]*)"
# Anchored on the newline, not on ^, which lets the search skip from line to line.
_LANDMARK = re.compile(rf"\n(?!\|)(?:{_FENCE}|{_MARKER}|(?P<conflict><<<<<<< ))")


@dataclass(frozen=True)
class Landmark:
    """A marker, the start of a merge conflict, or a whole code block."""

    kind: str
    start: int
    end: int


@dataclass(frozen=True)
class Block:
    name: str
    start: int
    end: int
    body: str
    edited: bool


def landmarks(note: str) -> Iterator[Landmark]:
    """Markers inside a code block are text. The kind `open-fence` is a code block that runs to the end of the note."""
    opener = None
    for found in _LANDMARK.finditer("\n" + note.replace("\ufeff", " ", 1)):
        if opener:
            if _closes(found, opener):
                yield Landmark("fence", opener.start(), found.end() - 1)
                opener = None
        elif found["fence"]:
            opener = None if found["fence"][0] == "`" and "`" in found["info"] else found
        elif found["marker"]:
            yield Landmark(
                "marker", found.start("marker") - 1, found.start("marker") - 1 + len(found["marker"].rstrip())
            )
        else:
            yield Landmark("conflict", found.start(), found.end() - 1)
    if opener:
        yield Landmark("open-fence", opener.start(), len(note))


def _closes(line: re.Match[str], opener: re.Match[str]) -> bool:
    return bool(
        line["fence"]
        and line["fence"].startswith(opener["fence"])
        and not line["info"].strip()
        and line["lead"].replace(" ", "").replace("\t", "") == ">" * opener["lead"].count(">")
        and len(line["lead"].expandtabs(4)) <= len(opener["lead"].expandtabs(4)) + 3
    )


def find(note: str) -> list[Block]:
    """The note's blocks. Raises Untouchable where it is not certain which text is hostctl's."""
    blocks: dict[str, Block] = {}
    begin = None
    for mark in landmarks(note):
        if mark.kind == "fence":
            continue
        line = _marker_line(note, mark)
        if line != END:
            if begin:
                break
            begin = mark
        elif begin is None:
            raise _unpaired(note, mark, "this hostctl:end has no hostctl:begin")
        else:
            block = _block(note, begin, mark)
            if blocks.setdefault(block.name, block) is not block:
                raise _unpaired(note, begin, f"the block {block.name} is in this note twice")
            begin = None
    if begin:
        raise _unpaired(note, begin, "this hostctl:begin has no hostctl:end")
    return list(blocks.values())


def names(note: str) -> list[str]:
    """The blocks that begin in a note, whatever state it is in."""
    lines = (note[mark.start : mark.end] for mark in landmarks(note) if mark.kind == "marker")
    return list(dict.fromkeys(found[1] for line in lines if (found := _BEGIN.fullmatch(line))))


def _marker_line(note: str, mark: Landmark) -> str:
    if mark.kind == "conflict":
        advice = "Resolve it; `hostctl wiki --overwrite` does so where only generated text is in conflict."
        raise Untouchable(line_at(note, mark.start), "merge-conflict", f"a merge conflict. {advice}")
    if mark.kind == "open-fence":
        message = "this code block is never closed, so it would swallow the generated text. Close it."
        raise Untouchable(line_at(note, mark.start), "unpaired-marker", message)
    line = note[mark.start : mark.end]
    if line != END and not _BEGIN.fullmatch(line):
        raise _unpaired(note, mark, "this marker is damaged")
    return line


def _unpaired(note: str, mark: Landmark, cause: str) -> Untouchable:
    advice = "Mend the markers, or delete the generated text with them, and run `hostctl wiki`."
    return Untouchable(line_at(note, mark.start), "unpaired-marker", f"{cause}. {advice}")


def _block(note: str, begin: Landmark, end: Landmark) -> Block:
    name, version, digest = note[begin.start : begin.end].split()[2:5]
    if int(version) > VERSION:
        message = f"written by a newer hostctl (format {version}). Upgrade hostctl."
        raise Untouchable(line_at(note, begin.start), "newer-format", message)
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
        before, after = note[: block.start], note[block.end :]
        if block.name in bodies:
            note = before + render(block.name, bodies[block.name], newline) + after
        else:
            note = before + after.removeprefix(newline).removeprefix(newline)
    return note
