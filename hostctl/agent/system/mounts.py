"""Whether a folder is mounted."""

import os
from collections.abc import Iterable
from pathlib import Path


def unmounted(mounts: Iterable[str]) -> list[str]:
    """Return those of the folders that are not mount points now."""
    return [mount for mount in mounts if not _is_mounted(mount)]


def _is_mounted(mount: str) -> bool:
    # Looking inside first makes an automount happen. Path would drop the dot.
    if not os.path.exists(f"{mount}/."):  # noqa: PTH110
        return False
    path = Path(mount).resolve()
    if path.is_mount():
        return True
    # A bind mount from the same file system shows only in the kernel's list.
    escaped = str(path).replace("\\", "\\134").replace(" ", "\\040")
    lines = Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines()
    return any(line.split(" ")[4] == escaped for line in lines)
