"""Refusing to begin what a full disk would keep from being recorded."""

import os
import shutil

from hostctl.agent.errors import Refused
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.state.paths import Paths

_LEAST_FREE_BYTES = 16 << 20
_HINT = "Make room, and try again. Until then, `systemctl stop NAME` on the host stops a service."


def check_disks(paths: Paths, consequence: str | None = None) -> None:
    """Raise Refused if a disk that hostctl writes to is full or read-only. The message begins with `consequence`."""
    for folder in (paths.state, paths.units, paths.root / "etc"):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if shutil.disk_usage(existing).free < _LEAST_FREE_BYTES or not os.access(existing, os.W_OK):
            summary = f"the disk that holds {folder} is full or read-only"
            if consequence:
                summary = f"{consequence}, since {summary}"
            raise Refused(Failure(summary, FailureCode.DISK_FULL, hint=_HINT))
