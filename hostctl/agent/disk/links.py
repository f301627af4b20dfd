"""Where paths lead. Everything here only reads."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MOST_LINKS = 40


def trail(path: Path) -> set[Path]:
    """Return every link that opening the path goes through, and where it ends. Each is named by its real folder."""
    found = set()
    current = Path("/")
    remaining = list(path.parts)
    for _ in range(_MOST_LINKS):
        link = None
        while remaining and link is None:
            current = Path(os.path.normpath(current / remaining.pop(0)))
            with suppress(OSError, ValueError):
                link = current.readlink()
        if link is None:
            break
        found.add(current)
        current = current.parent
        remaining = [*link.parts, *remaining]
    return found | {current}


def entries_below(folder: Path, depth: int | None = None) -> Iterator[Path]:
    """Yield the files and links below a folder, down to `depth` levels. No link below it is followed."""
    try:
        entries = list(os.scandir(folder))
    except (OSError, ValueError):
        return
    for entry in entries:
        if not entry.is_dir(follow_symlinks=False):
            yield Path(entry.path)
        elif depth is None:
            yield from entries_below(Path(entry.path))
        elif depth > 1:
            yield from entries_below(Path(entry.path), depth - 1)


def real_path(path: Path | str) -> Path:
    """Unlike `Path.resolve`, this raises nothing for a loop of links."""
    return Path(os.path.realpath(path))


def file_size(path: Path) -> int:
    """Return the size of a file or of a link itself, or 0 if it has gone."""
    try:
        return path.lstat().st_size
    except OSError:
        return 0
