"""How the inventory's files are named in messages. It does not import Ansible, which is slow to."""

import os
from functools import cache


def short_path(path: str) -> str:
    """Return the path from the working directory if it lies below that, and otherwise as it is."""
    return _relative_if_below(os.getcwd(), str(path))  # noqa: PTH109 (it is asked for every key, and a Path is slow)


@cache
def _relative_if_below(folder: str, path: str) -> str:
    relative = os.path.relpath(path, folder)
    return path if relative.startswith("..") else relative
