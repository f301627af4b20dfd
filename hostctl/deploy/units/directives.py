"""Reading a rendered unit back as systemd will, to compare it with another."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SECTION = re.compile(r"\[(Unit|Service|Install|X-[\w-]+)\]")
_ASSIGNMENT = re.compile(r"([A-Za-z][\w-]*)[ \t]*=[ \t]*(.*)")


class UnitLine(NamedTuple):
    section: str
    key: str
    value: str


class NotADirective(ValueError):
    """systemd would ignore this line."""

    def __init__(self, line: str) -> None:
        self.line = line


def read_unit(text: str) -> list[UnitLine]:
    """Return the unit's directives in order, without its comments and layout, or raise NotADirective."""
    directives = []
    section = None
    for line in _logical_lines(text):
        header = _SECTION.fullmatch(line)
        assignment = _ASSIGNMENT.fullmatch(line)
        if header:
            section = header[1]
        elif assignment and section:
            directives.append(UnitLine(section, assignment[1], assignment[2]))
        else:
            raise NotADirective(line)
    return directives


def _logical_lines(text: str) -> Iterator[str]:
    """A line that ends in an odd number of backslashes goes on in the next."""
    parts: list[str] = []
    for line in [*text.split("\n"), ""]:
        if line.lstrip().startswith(("#", ";")):
            continue
        backslashes = len(line) - len(line.rstrip("\\"))
        if backslashes % 2 == 1:
            parts.append(line[:-1])
            continue
        if whole := " ".join([*parts, line]).strip(" \t"):
            yield whole
        parts = []
