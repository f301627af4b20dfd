"""Deleting a model from a cache that users may write.

Every name is removed from a pinned folder, and nothing is removed recursively. The link that units read goes first and
the records of the blobs last, so that a cut leaves no model that passes for whole, and the next prune ends the work.
"""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hostctl.agent.disk.hub_cache import LinkedModel, OwnBlob
from hostctl.agent.disk.links import entries_below, file_size, real_path
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import CHOSEN_MODEL_SUFFIX, CHOSEN_PROJECTOR_SUFFIX
from hostctl.agent.prepare.cache import RepositoryCache
from hostctl.agent.prepare.fetched_blobs import PARTIAL_SUFFIX, forget_fetched
from hostctl.agent.prepare.state import remove_record
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import flush
from hostctl.agent.system.shared_folders import open_plain_file, pinned


def delete_model(paths: Paths, model: LinkedModel | None, blobs: Mapping[Path, OwnBlob]) -> None:
    """Delete the model's links, if it has any, and these blobs. Raise AgentError or OSError at the first that stays."""
    if model:
        for suffix in (CHOSEN_MODEL_SUFFIX, CHOSEN_PROJECTOR_SUFFIX, ""):
            _remove_link(Path(f"{model.link}{suffix}"))
        for name in model.records:
            remove_record(paths, name)
    # The weights go first, since a snapshot that has them and lacks only a small file can pass for whole.
    for path in sorted(blobs, key=file_size, reverse=True):
        blob = blobs[path]
        with _unless_being_downloaded(Path(blob.record.path)):
            for link in blob.links:
                if real_path(link) == path:
                    _remove_link(link)
                    _remove_empty_folders(link.parent, path.parents[1])
            _remove_blob(path, blob)
        forget_fetched(paths, Path(blob.record.path))
        _remove_if_empty(path.parents[1])


@contextmanager
def _unless_being_downloaded(blob: Path) -> Iterator[None]:
    """Hold the lock that Hugging Face's own client takes for this blob, or raise AgentError."""
    repository = blob.parents[1]
    name = f"{blob.name.removesuffix(PARTIAL_SUFFIX)}.lock"
    with ExitStack() as stack:
        with suppress(FileNotFoundError), pinned(repository.parent / ".locks" / repository.name) as folder:
            lock = stack.enter_context(os.fdopen(open_plain_file(folder / name, os.O_RDWR)))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise AgentError(f"another program is downloading {blob}") from None
        yield


def _remove_link(path: Path) -> None:
    with suppress(FileNotFoundError), pinned(path.parent) as folder:
        if (folder / path.name).is_symlink():
            (folder / path.name).unlink()
            flush(folder)


def _remove_blob(path: Path, blob: OwnBlob) -> None:
    with suppress(FileNotFoundError), pinned(path.parent) as folder:
        if not blob.record.describes((folder / path.name).lstat()):
            raise AgentError(f"{path} has changed since hostctl downloaded it")
        (folder / path.name).unlink()
        flush(folder)


def _remove_empty_folders(folder: Path, repository: Path) -> None:
    """Remove a snapshot that has become empty, and the refs to it, by which other programs would take it for whole."""
    snapshots = repository / "snapshots"
    while snapshots in folder.parents and _remove_folder(folder):
        if folder.parent == snapshots:
            _remove_refs(repository, folder.name)
        folder = folder.parent


def _remove_refs(repository: Path, commit: str) -> None:
    cache = RepositoryCache(repository.parents[1], repository.name.removeprefix("models--"))
    refs = repository / "refs"
    for ref in entries_below(refs):
        if cache.resolve_commit(str(ref.relative_to(refs))) == commit:
            with pinned(ref.parent) as folder:
                (folder / ref.name).unlink()


def _remove_if_empty(repository: Path) -> None:
    if not any(entries_below(repository)):
        for folder in (repository / "blobs", repository / "snapshots", repository / "refs", repository):
            _remove_folder(folder)


def _remove_folder(path: Path) -> bool:
    """Remove a folder if it is empty, and return whether it was."""
    with suppress(OSError), pinned(path.parent) as parent:
        (parent / path.name).rmdir()
        return True
    return False
