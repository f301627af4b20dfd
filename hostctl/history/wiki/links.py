"""The link checker: missing notes and headings, and names that two notes share."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from urllib.parse import unquote

from hostctl.history.problems import Problem, Untouchable, line_at
from hostctl.history.wiki import blocks, properties
from hostctl.history.wiki.note_index import Vault, fold

# What is escaped, inline code and comments come first, so that a link inside them is passed over.
_LINK = re.compile(
    r"\\.|(?P<ticks>`++)(?:[^\n]*?(?<!`)(?P=ticks)(?!`))?|<!--(?s:.*?)(?:-->|\Z)|%%(?s:.*?)%%"
    r"|\[\[(?P<wiki>[^\[\]\n]+)\]\]"
    r"|\]\((?:<(?P<bracketed>[^<>\n]+)>|(?P<url>(?:[^()\s]|\([^()\s]*\))++))(?: +\"[^\"\n]*\")?\)"
)
# A property is a link only if it is nothing else.
_PROPERTY_LINK = re.compile(r"""(?<=[ \[,])(["'])\[\[(?P<wiki>[^\[\]\n]+)\]\]\1""")
_EXTERNAL = re.compile(r"[a-zA-Z][\w+.-]*:|//")
_ANCHOR = re.compile(
    r"^[ >\ufeff]*#{1,6}[ \t]+(?P<heading>.*)|^(?P<underlined>.+)\n(?:=+|-+)[ \t\r]*$|(?P<block>\^[\w-]+)[ \t\r]*$",
    re.MULTILINE,
)


def check(notes: Mapping[str, str], vault: Vault, generated: Collection[str]) -> list[Problem]:
    """A fault in generated text is an error; one in the owner's prose is a warning. `generated` are hostctl's notes."""

    @cache
    def anchors(path: str) -> set[str]:
        return {_anchor(found[found.lastindex or 0]) for found in _ANCHOR.finditer(_without_code(notes[path]))}

    problems = list(_duplicates(vault, generated))
    for path, note in notes.items():
        for offset, target, headings in _links(note):
            folder = posixpath.dirname(path)
            found = (vault.find(f"./{target}", folder) or vault.find(target, folder)) if target else [path]
            missing = [h for h in headings if found and found[0] in notes and _anchor(h) not in anchors(found[0])]
            if not found and not target.startswith("../"):
                fault = ("broken-link", f"the link to {target!r} leads nowhere. Write that note, or mend the link.")
            elif missing:
                fault = ("broken-heading", f"{found[0]} has no heading or block {missing[0]!r}. Mend the link.")
            else:
                continue
            ours = path in generated and _is_generated(note, offset)
            problems.append(Problem(path, line_at(note, offset), *fault, "error" if ours else "warning"))
    return problems


def _duplicates(vault: Vault, generated: Collection[str]) -> Iterator[Problem]:
    for paths in vault.duplicates():
        first, *others = sorted(paths, key=lambda path: path not in generated)
        message = f"has the same name as {', '.join(others)}, so a link by name could mean either. Rename one."
        yield Problem(first, None, "duplicate-name", message, "error" if first in generated else "warning")


def _links(note: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each link's place, file and headings."""
    if "[[" not in note and "](" not in note:
        return
    body = properties.body_start(note)
    for found in _PROPERTY_LINK.finditer(note, 0, body):
        target, *headings = found["wiki"].partition("|")[0].split("#")
        yield found.start(), target.strip(), headings
    for found in _LINK.finditer(_without_code(note), body):
        if found["wiki"]:
            target, *headings = re.split(r"\\?\|", found["wiki"])[0].split("#")
        elif (url := found["bracketed"] or found["url"]) and not _EXTERNAL.match(url):
            target, *headings = (unquote(part, errors="surrogateescape") for part in url.split("#"))
        else:
            continue
        yield found.start(), target.strip(), [heading for heading in headings if heading.strip()]


def _without_code(note: str) -> str:
    """Code blocks become spaces, so that everything else keeps its place."""
    parts, done = [], 0
    for mark in blocks.landmarks(note):
        if mark.kind.endswith("fence"):
            parts += [note[done : mark.start], " " * (mark.end - mark.start)]
            done = mark.end
    return "".join(parts) + note[done:]


def _anchor(heading: str) -> str:
    """Links to headings ignore case and punctuation."""
    return "^" * heading.startswith("^") + re.sub(r"[\W_]+", "", fold(heading))


def _is_generated(note: str, offset: int) -> bool:
    try:
        spans = [(block.start, block.end) for block in blocks.find(note)]
    except Untouchable:
        spans = []
    return any(start <= offset < end for start, end in spans + properties.spans(note))
