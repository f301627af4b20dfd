"""Reading and writing the files of a wiki."""

import errno
import fcntl
import os
import shutil
import uuid
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hostctl.history.problems import WikiProblem


def vault_root(wiki: Path) -> Path:
    """Return the Obsidian vault that the wiki is a folder of, or else the wiki itself."""
    for folder in (wiki, *wiki.parents):
        if (folder / ".obsidian").is_dir():
            return folder
    return wiki


def list_files(root: Path) -> list[str]:
    """Return the relative paths of the files that Obsidian sees: nothing hidden, and a linked folder once."""
    paths: list[str] = []
    seen = set()
    pending = deque([(root, "")])
    while pending:
        folder, prefix = pending.popleft()
        real = os.path.realpath(folder)
        if real in seen:
            continue
        seen.add(real)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
                if entry.name.startswith("."):
                    continue
                if entry.is_dir():
                    pending.append((folder / entry.name, f"{prefix}{entry.name}/"))
                elif entry.is_file():
                    paths.append(prefix + entry.name)
    return paths


def read_note(root: Path, path: str) -> str:
    """Return a note's text in a form that keeps its line ends, and any bytes that are not UTF-8."""
    with open(f"{root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123 - a Path each would double a vault's reading time
        return file.read().decode(errors="surrogateescape")


def replace_file(path: Path, old: bytes | None, new: bytes) -> None:
    """Write a file all or nothing. Raise OSError if it no longer holds `old`, since its owner may be typing in it."""
    path = Path(os.path.realpath(path))
    if old is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".hostctl-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if old is not None:
                _copy_mode_and_owner(path, draft)
            file.write(new)
            file.flush()
            if old is not None:
                os.fsync(file.fileno())
        current = path.read_bytes() if path.exists() else None
        if current != old:
            raise OSError(errno.EBUSY, "it was changed while hostctl was writing it")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_mode_and_owner(original: Path, draft: Path) -> None:
    shutil.copymode(original, draft)
    status = original.stat()
    with suppress(PermissionError):
        os.chown(draft, status.st_uid, status.st_gid)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other hostctl processes out. The lock is on the folder itself, so that it leaves no file in the vault."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems have no such locks. Appends and renames are safe without them.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def short_path(path: Path) -> str:
    """Return a path for a message, relative to the working folder if it is below that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def unwritable(path: Path, error: OSError) -> WikiProblem:
    message = f"cannot be written: {error.strerror}. Put that right, and run `hostctl wiki`."
    return WikiProblem(short_path(path), None, "unwritable", message)


def unreadable(path: Path, error: OSError) -> WikiProblem:
    return WikiProblem(short_path(path), None, "unreadable", f"cannot be read: {error.strerror}.")
