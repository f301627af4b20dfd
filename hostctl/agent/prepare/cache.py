"""One repository in an ordinary Hugging Face cache. What is made here belongs to the owner of the folder it is in."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hostctl.agent.prepare.file_lock import file_lock
from hostctl.agent.prepare.hub import COMMIT, HubFile


class RepositoryCache:
    def __init__(self, home: Path, repository: str) -> None:
        self.folder = home / "hub" / f"models--{repository.replace('/', '--')}"

    def snapshot(self, commit: str) -> Path:
        return self.folder / "snapshots" / commit

    def blob(self, file: HubFile) -> Path:
        return self.folder / "blobs" / file.blob

    def partial(self, file: HubFile) -> Path:
        return self.folder / "blobs" / f"{file.blob}.incomplete"

    def resolve_commit(self, revision: str) -> str | None:
        """Return the commit that the revision was at its last download, or the revision itself if it is a commit."""
        commit = revision.lower()
        with suppress(OSError):
            commit = (self.folder / "refs" / revision).read_text(errors="replace").strip()
        return commit if COMMIT.fullmatch(commit) else None

    def write_ref(self, revision: str, commit: str) -> None:
        """Record which commit the revision is. A ref that exists stays, since other programs find their files by it."""
        if self.resolve_commit(revision) is not None:
            return
        ref = self.folder / "refs" / revision
        _make_owned_folder(ref.parent)
        ref.unlink(missing_ok=True)
        with ref.open("x") as stream:
            stream.write(commit)
        give_to_folder_owner(ref)

    @contextmanager
    def lock_blob(self, file: HubFile, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold the lock that Hugging Face's own client takes while it writes this file."""
        lock = self.folder.parent / ".locks" / self.folder.name / f"{file.blob}.lock"
        _make_owned_folder(lock.parent)
        _make_owned_folder(self.blob(file).parent)
        with file_lock(lock, on_wait):
            give_to_folder_owner(lock)
            yield


def make_link(path: Path, target: Path) -> None:
    """Make or replace a symbolic link. It is relative, so that the cache can be mounted anywhere."""
    _make_owned_folder(path.parent)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target.parent.resolve() / target.name, path.parent.resolve()))
    give_to_folder_owner(path)


def give_to_folder_owner(path: Path) -> None:
    folder = path.parent.stat()
    with suppress(PermissionError):  # Some file systems have no owners.
        os.lchown(path, folder.st_uid, folder.st_gid)


def _make_owned_folder(folder: Path) -> None:
    if not folder.exists():
        _make_owned_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        give_to_folder_owner(folder)
