"""Plain files. A power cut leaves each write here either whole or undone."""

import os
from pathlib import Path


def write_atomically(path: Path, text: str, mode: int = 0o644) -> None:
    make_folder(path.parent)
    scratch = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as stream:
            os.fchmod(stream.fileno(), mode)
            stream.write(text.encode())
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    flush(path.parent)


def write_if_changed(path: Path, text: str) -> bool:
    """Give a file this text, and return whether it had another."""
    if read_text(path) == text:
        return False
    write_atomically(path, text)
    return True


def make_folder(folder: Path, mode: int = 0o755) -> None:
    """Make a folder with exactly this mode, whatever umask sudo passed on."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        folder.chmod(mode)
        flush(folder.parent)


def remove(path: Path) -> None:
    """Remove a file if it exists, and its folder too if that is for drop-ins and is now empty."""
    if os.path.lexists(path):
        path.unlink()
        flush(path.parent)
        if path.parent.suffix == ".d" and not any(path.parent.iterdir()):
            path.parent.rmdir()


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_text(path: Path) -> str | None:
    """Return a file's text, or None if there is no such file."""
    try:
        return path.read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return None


def is_missing(path: str) -> bool:
    """Whether a file is known not to exist. One in a folder that this user may not enter is not."""
    try:
        return not Path(path).exists()
    except PermissionError:
        return False
