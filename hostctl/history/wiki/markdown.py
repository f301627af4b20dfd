"""Small pieces of Markdown, in which a user's text stays text."""

import re
from collections.abc import Iterable, Sequence

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Underscores inside a word, a lone = % or :, and an arrow mean nothing; escaping them would only spoil the source.
# It opens with one set of characters, which is quick to search for.
_SYNTAX = re.compile(
    r"[\\`*\[\]|~$#^<>&{_=%:](?:(?<![_=%:>])|(?<===|%%|::)|(?<=>)(?<! ->)|(?<=_)(?:(?<![^\W_]_)|(?![^\W_])))"
)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "{": "&#123;"}
_BREAKS_CODE = re.compile(r"[`|<\\]|\[\[|%%|^[$=]")


def printable(value: str) -> str:
    """Replace the control characters that could drive a terminal or reorder a line."""
    return _UNPRINTABLE.sub("\ufffd", value)


def one_line(value: str) -> str:
    return printable(" ".join(value.split()))


def text(value: str) -> str:
    """Return literal text, for a table cell or the middle of a line."""
    if not value.isprintable() or "  " in value:
        value = one_line(value)
    return _SYNTAX.sub(_escaped, value.strip())


def _escaped(found: re.Match[str]) -> str:
    return _ENTITIES.get(found[0]) or "\\" + found[0]


def code(value: str) -> str:
    """Return inline code, unless a table or a plugin could take what is in it for syntax."""
    value = one_line(value)
    return text(value) if not value or _BREAKS_CODE.search(value) else f"`{value}`"


def fence(value: str, language: str) -> str:
    """Return a code block that nothing in it can close."""
    longest_run = max(map(len, re.findall("`+", value)), default=0)
    ticks = "`" * max(3, longest_run + 1)
    lines = printable(value.replace("\r\n", "\n")).strip("\n").split("\n")
    return "\n".join([ticks + language, *(line.rstrip() for line in lines), ticks])


def cell(markdown: str) -> str:
    """Make Markdown with links in it fit for a table, where a link's own pipe needs a backslash too."""
    return re.sub(r"(?<!\\)\|", r"\|", markdown) if "|" in markdown else markdown


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or nothing if it has no rows. Cells come from text(), code() or cell()."""
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if not lines:
        return ""
    return "\n".join([f"| {' | '.join(heads)} |", "|" + "---|" * len(heads), *lines])


def facts(rows: Iterable[tuple[str, str | None]]) -> str:
    """Return a list of labelled values, less those that are unknown."""
    return "\n".join(f"- **{label}:** {value}" for label, value in rows if value)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def folded(title: str, body: str) -> str:
    """Return a callout that is closed until it is clicked, or nothing if the body is empty."""
    if not body:
        return ""
    return "\n".join(f"> {line}".rstrip() for line in [f"[!info]- {title}", "", *body.split("\n")])


def section(level: int, title: str, *parts: str | None) -> str:
    """Return the parts under a heading, or nothing if all are empty."""
    body = paragraphs(*parts)
    if not body:
        return ""
    return f"{'#' * level} {title}\n\n{body}"
