"""Refusing to begin what a full disk would keep from being recorded."""

import os
import shutil
import tempfile
from pathlib import Path

from hostctl.agent.errors import Refused
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.state.paths import Paths

_LEAST_FREE_BYTES = 16 << 20
_HINT = "Make room, and try again. Until then, `systemctl stop NAME` on the host stops a service."


def check_disks(paths: Paths, consequence: str | None = None, *, only_stops: bool = False) -> None:
    """Raise Refused if a disk that hostctl writes to is full or read-only. The message begins with `consequence`.

    What `only_stops` may use the blocks that a file system keeps for root. A service that starts could not.
    """
    for folder in (paths.state, paths.units, paths.root / "etc"):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        has_room = shutil.disk_usage(existing).free >= _LEAST_FREE_BYTES
        if only_stops and not has_room:
            has_room = _can_allocate(existing)
        if not has_room or not os.access(existing, os.W_OK):
            summary = f"the disk that holds {folder} is full or read-only"
            if consequence:
                summary = f"{consequence}, since {summary}"
            raise Refused(Failure(summary, FailureCode.DISK_FULL, hint=_HINT))


def _can_allocate(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            os.posix_fallocate(file.fileno(), 0, _LEAST_FREE_BYTES)
    except OSError:
        return False
    return True
