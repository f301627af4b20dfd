"""One repository in an ordinary Hugging Face cache. What is made here belongs to the owner of the folder it is in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hostctl.agent.prepare.hub import COMMIT, File
from hostctl.agent.prepare.progress import Job, locked


class Cache:
    def __init__(self, home: Path, repository: str) -> None:
        self.folder = home / "hub" / f"models--{repository.replace('/', '--')}"

    def snapshot(self, commit: str) -> Path:
        return self.folder / "snapshots" / commit

    def blob(self, file: File) -> Path:
        return self.folder / "blobs" / file.blob

    def partial(self, file: File) -> Path:
        return self.folder / "blobs" / f"{file.blob}.incomplete"

    def commit_of(self, revision: str) -> str | None:
        """What the revision was when it was last downloaded."""
        commit = revision.lower()
        with suppress(OSError):
            commit = (self.folder / "refs" / revision).read_text(errors="replace").strip()
        return commit if COMMIT.fullmatch(commit) else None

    def name_commit(self, revision: str, commit: str) -> None:
        """A name that is there is left as it is: other programs find their own files by it."""
        if self.commit_of(revision) is None:
            ref = self.folder / "refs" / revision
            make_folder(ref.parent)
            ref.unlink(missing_ok=True)
            with ref.open("x") as text:
                text.write(commit)
            hand_over(ref)

    @contextmanager
    def writing(self, job: Job, file: File) -> Iterator[None]:
        """Holds the lock that Hugging Face's own client takes for this file."""
        lock = self.folder.parent / ".locks" / self.folder.name / f"{file.blob}.lock"
        make_folder(lock.parent)
        make_folder(self.blob(file).parent)
        with locked(lock, lambda: job.step(f"waiting for another program that is downloading {file.name}")):
            hand_over(lock)
            yield


def link(path: Path, target: Path) -> None:
    """Relative, so that the cache can be mounted anywhere."""
    make_folder(path.parent)
    path.unlink(missing_ok=True)
    path.symlink_to(os.path.relpath(target.parent.resolve() / target.name, path.parent.resolve()))
    hand_over(path)


def make_folder(folder: Path) -> None:
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(exist_ok=True)
        hand_over(missing)


def hand_over(path: Path) -> None:
    owner = path.parent.stat()
    with suppress(PermissionError):  # Some file systems have no owners.
        os.lchown(path, owner.st_uid, owner.st_gid)
