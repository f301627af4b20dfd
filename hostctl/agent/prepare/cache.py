"""One repository in an ordinary Hugging Face cache. What is made here belongs to the owner of the folder it is in."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hostctl.agent.prepare.file_lock import file_lock
from hostctl.agent.prepare.hub import COMMIT, HubFile
from hostctl.agent.system.shared_folders import give_to_folder_owner, open_plain_file, pinned

_LONGEST_TEXT_BYTES = 8192


class RepositoryCache:
    def __init__(self, home: Path, repository: str) -> None:
        self.folder = home / "hub" / f"models--{repository.replace('/', '--')}"

    def snapshot(self, commit: str) -> Path:
        return self.folder / "snapshots" / commit

    def blob(self, file: HubFile) -> Path:
        return self.folder / "blobs" / file.blob

    def partial(self, file: HubFile) -> Path:
        return self.folder / "blobs" / f"{file.blob}.incomplete"

    def check_links(self, commit: str) -> None:
        """Raise AgentError if a link of the snapshot leads out of the cache, to where root does not follow it."""
        snapshot = self.snapshot(commit)
        with suppress(FileNotFoundError), pinned(snapshot), pinned(self.folder.parent) as hub:
            inside = hub.resolve()
            for path in snapshot.rglob("*"):
                # Users who share a cache link to each other's blobs.
                if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(inside):
                    with suppress(FileNotFoundError), pinned(path):
                        pass

    def resolve_commit(self, revision: str) -> str | None:
        """Return the commit that the revision was at its last download, or the revision itself if it is a commit."""
        commit = revision.lower()
        ref = self.folder / "refs" / revision
        with suppress(OSError), pinned(ref.parent) as folder:
            commit = _read_short_file(folder / ref.name)
        return commit if COMMIT.fullmatch(commit) else None

    def write_ref(self, revision: str, commit: str) -> None:
        """Record which commit the revision is. A ref that exists stays, since other programs find their files by it."""
        if self.resolve_commit(revision) is not None:
            return
        path = self.folder / "refs" / revision
        with pinned(path.parent, create=True) as folder:
            ref = folder / path.name
            ref.unlink(missing_ok=True)
            with ref.open("x") as stream:
                stream.write(commit)
            give_to_folder_owner(ref)

    @contextmanager
    def lock_blob(self, file: HubFile, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold the lock that Hugging Face's own client takes while it writes this file."""
        with pinned(self.folder.parent / ".locks" / self.folder.name, create=True) as folder:
            lock = folder / f"{file.blob}.lock"
            with file_lock(lock, on_wait, shared=True):
                give_to_folder_owner(lock)
                yield


def make_link(path: Path, target: Path) -> None:
    """Make or replace a symbolic link. It is relative, so that the cache can be mounted anywhere."""
    with pinned(path.parent, create=True) as folder:
        write_link(path, os.path.relpath(target.parent.resolve() / target.name, folder.resolve()))


def write_link(path: Path, text: str) -> None:
    """Make or replace a symbolic link with exactly this text."""
    with pinned(path.parent, create=True) as folder:
        link = folder / path.name
        link.unlink(missing_ok=True)
        link.symlink_to(text)
        give_to_folder_owner(link)


def saved_token(home: Path) -> str | None:
    """Return the token that `hf auth login` saved in the cache. Raise OSError if it may be someone else's file.

    Unless only root can write the folder, it must be a plain file of the folder's owner, who alone can write there.
    """
    with suppress(FileNotFoundError), pinned(home) as folder:
        token = folder / "token"
        owner = token.lstat().st_uid
        status = folder.stat()
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise OSError("other users can write its folder")
        if status.st_uid == 0:
            with pinned(home / "token") as file:
                return file.read_text(errors="replace").strip()
        if owner != status.st_uid or token.is_symlink():
            raise OSError("it is not a plain file of the folder's owner")
        return _read_short_file(token)
    return None


def _read_short_file(path: Path) -> str:
    with os.fdopen(open_plain_file(path, os.O_RDONLY), "rb") as stream:
        return stream.read(_LONGEST_TEXT_BYTES).decode(errors="replace").strip()
