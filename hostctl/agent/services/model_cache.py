"""Keeping the model cache open to the services, although `hf auth login` closes it."""

import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.system.shared_folders import pinned

_AFTER_LOGIN = 0o700
_PASSABLE = 0o711
_TOKEN_FILES = ("token", "stored_tokens")


def reopen_after_login(homes: Iterable[str]) -> None:
    """Let other users pass through each cache's folder, if a login closed it and its tokens are private by themselves.

    A login, and each refresh of its token, sets the folder to 0700. Nobody can list it afterwards either.
    """
    for home in homes:
        _reopen(home)


def _reopen(home: str) -> None:
    with suppress(OSError, AgentError), pinned(Path(home)) as folder:
        tokens = [(folder / name).stat() for name in _TOKEN_FILES if (folder / name).exists()]
        are_private = all(not token.st_mode & (stat.S_IRWXG | stat.S_IRWXO) for token in tokens)
        if tokens and are_private and stat.S_IMODE(folder.stat().st_mode) == _AFTER_LOGIN:
            folder.chmod(_PASSABLE)


def closed_by_login(path: str) -> Path | None:
    """Return the folder above the path that a login has closed to all but its owner, if there is one."""
    for folder in Path(path).parents:
        with suppress(OSError):
            has_token = any((folder / name).exists() for name in _TOKEN_FILES)
            if has_token and stat.S_IMODE(folder.stat().st_mode) == _AFTER_LOGIN:
                return folder
    return None
