"""Working as root in folders that other users can write, such as a model cache in someone's home.

Such a user can put a link anywhere in there. So a link is followed only if it is root's own, or leads to something
that belongs to the link's owner. Each step is taken from an open folder, so that nothing can be swapped meanwhile.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.messages.failure import Failure, FailureCode

_MOST_NESTED_LINKS = 20
# The Pythons of uv and conda may lack the name. The number is Linux's on both x86-64 and Arm.
_O_PATH = getattr(os, "O_PATH", 0o10000000)


@contextmanager
def pinned(path: Path, *, create: bool = False) -> Iterator[Path]:
    """Yield a name for `path` that stays true whatever is renamed. Raise AgentError for a link that is not followed.

    With `create`, missing folders are made, and each is given to the owner of the folder that it is in.
    """
    with _naming(path):
        descriptor = _walk(path.absolute(), None, create=create, depth=0)
    try:
        with _naming(path):
            yield _by_descriptor(descriptor)
    finally:
        os.close(descriptor)


def open_plain_file(path: Path, flags: int) -> int:
    """Open a file of a pinned folder. Raise OSError if it is a link of either kind, or no regular file."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        os.close(descriptor)
        raise OSError(errno.EPERM, "it is not a plain file with one name", str(path))
    return descriptor


def give_to_folder_owner(path: Path) -> None:
    folder = path.parent.stat()
    with suppress(PermissionError):  # Some file systems have no owners.
        os.lchown(path, folder.st_uid, folder.st_gid)


def _walk(path: Path, start: int | None, *, create: bool, depth: int) -> int:
    """Return a descriptor for the path. A relative one starts at the folder `start`."""
    if depth > _MOST_NESTED_LINKS:
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
    current = os.open(path.anchor or ".", _O_PATH, dir_fd=start)
    for name in path.relative_to(path.anchor).parts:
        try:
            following = _step(current, name, create=create, depth=depth)
        finally:
            os.close(current)
        current = following
    return current


def _step(folder: int, name: str, *, create: bool, depth: int) -> int:
    path = _by_descriptor(folder) / name
    if create and not os.path.lexists(path):
        with suppress(FileExistsError):
            path.mkdir()
            give_to_folder_owner(path)
    entry = os.open(path, _O_PATH | os.O_NOFOLLOW)
    link = os.fstat(entry)
    if not stat.S_ISLNK(link.st_mode):
        return entry
    try:
        target = Path(os.readlink("", dir_fd=entry))
    finally:
        os.close(entry)
    reached = _walk(target, folder, create=False, depth=depth + 1)
    if link.st_uid in (0, os.geteuid(), os.fstat(reached).st_uid):
        return reached
    os.close(reached)
    summary = f"{_by_descriptor(folder).readlink() / name} is a user's link to {target}, which is not that user's"
    hint = "Root does not follow it. Remove the link, or make it root's with `chown -h root`"
    raise AgentError(Failure(summary, FailureCode.ACCESS, hint=hint))


def _by_descriptor(descriptor: int) -> Path:
    return Path(f"/proc/self/fd/{descriptor}")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Put the path in any OSError that names a descriptor, which would tell the user nothing."""
    try:
        yield
    except OSError as error:
        if str(error.filename).startswith("/proc/self/fd/"):
            name = Path(*Path(error.filename).parts[5:])
            error.filename = str(path if name.name in path.parts else path / name)
        raise
