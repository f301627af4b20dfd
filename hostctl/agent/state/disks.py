"""Refusing to begin what a full disk would keep from being recorded, and keeping room to stop a service on one."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import Refused
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import flush

_LEAST_FREE_BYTES = 16 << 20
# A stop writes only a few small files.
_LEAST_FREE_TO_STOP_BYTES = 512 << 10
SPARE_BYTES = 8 << 20
_HINT = (
    "Make room, as `hostctl prune` may, and try again. Until then, `systemctl stop NAME` on the host stops a service."
)


def check_disks(paths: Paths, consequence: str | None = None, *, only_stops: bool = False) -> None:
    """Raise Refused if a disk that hostctl writes to is full or read-only. The message begins with `consequence`.

    What `only_stops` may use the blocks that a file system keeps for root, and the spare room. A start could not.
    """
    if only_stops:
        release_spare_room_if_full(paths)
    for folder in (paths.state, paths.units, paths.root / "etc"):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        has_room = shutil.disk_usage(existing).free >= _LEAST_FREE_BYTES
        if only_stops and not has_room:
            has_room = _can_allocate(existing, _LEAST_FREE_TO_STOP_BYTES)
        if not has_room or not os.access(existing, os.W_OK):
            summary = f"the disk that holds {folder} is full or read-only"
            if consequence:
                summary = f"{consequence}, since {summary}"
            raise Refused(Failure(summary, FailureCode.DISK_FULL, hint=_HINT))


def keep_spare_room(paths: Paths) -> None:
    """Set a few MiB aside in a file, as far as the disk can do without them."""
    spare = _spare_file(paths)
    with suppress(OSError):
        kept = spare.stat().st_size if spare.exists() else 0
        wanted = min(SPARE_BYTES - kept, shutil.disk_usage(paths.state).free - _LEAST_FREE_BYTES - SPARE_BYTES // 2)
        if wanted > 0:
            with spare.open("ab") as stream:
                # A file system that compresses would give zeros no room.
                stream.write(os.urandom(wanted))


def release_spare_room_if_full(paths: Paths) -> None:
    """Give up the spare room if even root has no other."""
    spare = _spare_file(paths)
    if not spare.exists() or shutil.disk_usage(paths.state).free >= _LEAST_FREE_BYTES:
        return
    if not _can_allocate(paths.state, SPARE_BYTES):
        with suppress(OSError):
            spare.unlink()
            flush(paths.state)


def room_for_root(paths: Paths) -> int:
    """Return the free bytes beside the host's state, with the blocks that the file system keeps for root."""
    disk = os.statvfs(paths.state)
    return disk.f_bfree * disk.f_frsize


def _spare_file(paths: Paths) -> Path:
    return paths.state / "spare"


def _can_allocate(folder: Path, size_bytes: int) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, size_bytes)
    except OSError:
        return False
    return True
