"""The link checker: missing notes and headings, and names that two notes share."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from urllib.parse import quote, unquote

from hostctl.agent.frozen import frozen
from hostctl.history.problems import EditConflict, WikiProblem, line_at
from hostctl.history.wiki import blocks, properties
from hostctl.history.wiki.note_index import NoteIndex, fold, title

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


def check(notes: Mapping[str, str], vault: NoteIndex, generated: Collection[str]) -> list[WikiProblem]:
    """Return the faults in the links of these notes. `generated` are the paths of those that hostctl writes in.

    A fault in generated text is an error, and one in the owner's prose is a warning.
    """

    @cache
    def anchors(path: str) -> set[str]:
        return {_anchor(found[found.lastindex or 0]) for found in _ANCHOR.finditer(_without_code(notes[path]))}

    def find_fault(path: str, target: str, headings: list[str]) -> tuple[str, str] | None:
        destination = _resolve(vault, path, target)
        if destination is None and not target.startswith("../"):
            return "broken-link", f"the link to {target!r} leads nowhere. Write that note, or mend the link."
        if destination in notes:
            for heading in headings:
                if _anchor(heading) not in anchors(destination):
                    return "broken-heading", f"{destination} has no heading or block {heading!r}. Mend the link."
        return None

    problems = list(_duplicates(vault, generated))
    for path, note in notes.items():
        for offset, target, headings in _links(note):
            if fault := find_fault(path, target, headings):
                is_ours = path in generated and _is_generated(note, offset)
                problems.append(WikiProblem(path, line_at(note, offset), *fault, "error" if is_ours else "warning"))
    return problems


@frozen
class Retarget:
    """A note that gets another title, and one of whose headings changes."""

    path: str
    title: str
    old_heading: str
    heading: str


def retarget(note: str, path: str, vault: NoteIndex, change: Retarget) -> str:
    """Return the note at `path` with its owner's links following the change. No other byte differs."""
    for found in reversed(list(_link_matches(note))):
        parts = _split_link(found)
        if parts is None or _resolve(vault, path, parts[0]) != change.path or _is_generated(note, found.start()):
            continue
        assert found.lastgroup is not None
        start, end = found.span(found.lastgroup)
        note = note[:start] + _retargeted(note[start:end], found.lastgroup, change) + note[end:]
    return note


def _retargeted(link: str, kind: str, change: Retarget) -> str:
    """A Markdown link spells its spaces as %20, and one between [[ and ]] may end in the words to show."""
    target, *shown = re.split(r"(\\?\|)", link, maxsplit=1) if kind == "wiki" else [link]
    spell: Callable[[str], str] = quote if kind == "url" else str
    file, *headings = target.split("#")
    folder, slash, name = file.rpartition("/")
    if name.strip() and change.title != title(change.path):
        suffix = ".md" if name.strip().lower().endswith(".md") else ""
        file = folder + slash + spell(change.title) + suffix
    old = _anchor(change.old_heading)
    headings = [spell(change.heading) if _anchor(unquote(heading)) == old else heading for heading in headings]
    return "#".join([file, *headings]) + "".join(shown)


def _resolve(vault: NoteIndex, path: str, target: str) -> str | None:
    """Return the file that a link in the note at `path` leads to. One in the note's own folder comes first."""
    if not target:
        return path
    folder = posixpath.dirname(path)
    found = vault.find(f"./{target}", folder) or vault.find(target, folder)
    return found[0] if found else None


def _duplicates(vault: NoteIndex, generated: Collection[str]) -> Iterator[WikiProblem]:
    for paths in vault.duplicates():
        first, *others = sorted(paths, key=lambda path: path not in generated)
        message = f"has the same name as {', '.join(others)}, so a link by name could mean either. Rename one."
        yield WikiProblem(first, None, "duplicate-name", message, "error" if first in generated else "warning")


def _links(note: str) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each link's offset, file and headings."""
    for found in _link_matches(note):
        if parts := _split_link(found):
            yield found.start(), *parts


def _link_matches(note: str) -> Iterator[re.Match[str]]:
    if "[[" not in note and "](" not in note:
        return
    body = properties.body_start(note)
    yield from _PROPERTY_LINK.finditer(note, 0, body)
    yield from _LINK.finditer(_without_code(note), body)


def _split_link(found: re.Match[str]) -> tuple[str, list[str]] | None:
    """Return the file and the headings of a link, or None for a match that is no link within the vault."""
    if found["wiki"]:
        target, *headings = re.split(r"\\?\|", found["wiki"])[0].split("#")
    else:
        url = found["bracketed"] or found["url"]
        if not url or _EXTERNAL.match(url):
            return None
        target, *headings = (unquote(part, errors="surrogateescape") for part in url.split("#"))
    return target.strip(), [heading for heading in headings if heading.strip()]


def _without_code(note: str) -> str:
    """Return a note with spaces for its code blocks, so that everything else keeps its offset."""
    parts = []
    done = 0
    for marker in blocks.find_markers(note):
        if marker.kind in ("fence", "open-fence"):
            parts += [note[done : marker.start], " " * (marker.end - marker.start)]
            done = marker.end
    return "".join(parts) + note[done:]


def _anchor(heading: str) -> str:
    """Return a heading or a ^block as links compare it, without case or punctuation."""
    letters = re.sub(r"[\W_]+", "", fold(heading))
    return f"^{letters}" if heading.startswith("^") else letters


def _is_generated(note: str, offset: int) -> bool:
    try:
        spans = [(block.start, block.end) for block in blocks.find(note)]
    except EditConflict:
        spans = []
    return any(start <= offset < end for start, end in spans + properties.spans(note))
