"""The files of a vault, found by name as Obsidian finds them."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from urllib.parse import quote

from hostctl.history.wiki import markdown

_BREAKS_LINKS = re.compile(r"[#|^\[\]<>`\\]|%%")
_UNPORTABLE = re.compile(r"(?:[#|^:\[\]\\/*?\"<>`]|%%)+")


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def portable(name: str) -> str:
    """Return a name that every file system can hold, and that a link can point at."""
    return _UNPORTABLE.sub("-", markdown.one_line(name)).strip(". ") or "-"


def title(path: str) -> str:
    # Not a stem: names such as "Qwen3.8 PP Deployment" have dots in them.
    return posixpath.basename(path)[: -len(".md")]


def is_note(path: str) -> bool:
    return path[-3:].lower() == ".md"


class NoteIndex:
    """The files of a vault. Paths are relative to the vault's root, with forward slashes."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in sorted(paths):
            self.add(path)

    def add(self, path: str) -> None:
        self._by_name[fold(path.rpartition("/")[2])].append(path)

    def find(self, target: str, folder: str = "") -> list[str]:
        """Return the files that a link could mean. `folder` is that of the note which holds the link."""
        if target.startswith(("./", "../")):
            target = "/" + posixpath.normpath(posixpath.join(folder, target))
        for name in (fold(target) + ".md", fold(target)):
            named = self._by_name.get(name.rpartition("/")[2], [])
            exact = [path for path in named if fold(path) == name.lstrip("/")] if "/" in name else []
            found = exact or [path for path in named if f"/{fold(path)}".endswith(f"/{name}")]
            if found:
                return found
        return []

    def duplicates(self) -> list[list[str]]:
        return [paths for name, paths in self._by_name.items() if len(paths) > 1 and is_note(name)]

    def link(self, path: str, label: str | None = None, heading: str | None = None) -> str:
        """Return a link to a note: by name if that is enough, else by path."""
        name = title(path)
        target = name if len(self.find(name)) == 1 else path[: -len(".md")]
        label = label or name
        if _BREAKS_LINKS.search(target):
            return f"[{markdown.text(label)}](/{quote(path, errors='surrogateescape')})"
        if heading and not _UNPORTABLE.search(heading):
            target += f"#{heading}"
        if label == target or _BREAKS_LINKS.search(label):
            return f"[[{target}]]"
        return f"[[{target}|{markdown.one_line(label)}]]"
