"""The Hugging Face caches as they are on the disk: their models, and which of their files are hostctl's own."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hostctl.agent.disk.links import entries_below, real_path, trail
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.prepare.fetched_blobs import FetchedBlob, fetched_blobs
from hostctl.agent.prepare.state import VerifiedFiles, read_record, record_names
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.shared_folders import pinned

LINKS_FOLDER = "hostctl"


@frozen(kw_only=True)
class OwnBlob:
    """A file that hostctl downloaded, and that nobody else has changed or linked to."""

    record: FetchedBlob
    links: tuple[Path, ...]


@frozen(kw_only=True)
class LinkedModel:
    """What is behind one of the links that units read their models by."""

    link: Path
    repository: Path
    files: frozenset[Path]
    """Every link and blob on the way to its files."""
    records: tuple[str, ...]
    """The names of the records that say that it was verified."""


@frozen(kw_only=True)
class HubCaches:
    homes: tuple[Path, ...]
    models: tuple[LinkedModel, ...]
    repositories: dict[Path, set[Path]]
    """The regular files of each repository's folder."""
    own: dict[Path, OwnBlob]
    shared: frozenset[Path]
    """What hostctl downloaded, and something else in the cache has since linked to."""


def read_caches(paths: Paths, declared: Iterable[str]) -> HubCaches:
    """Read the declared caches, and any other that hostctl has downloaded into."""
    records = fetched_blobs(paths)
    used = [str(Path(record.path).parents[3]) for record in records]
    homes = sorted({real_path(home) for home in (*declared, *used)})
    repositories: dict[Path, set[Path]] = {}
    links_to: dict[Path, set[Path]] = defaultdict(set)
    for home in homes:
        hub = real_path(home / "hub")
        repositories |= {folder: set() for folder in _list(hub) if folder.name.startswith("models--")}
        for entry in entries_below(hub):
            repository = hub / entry.relative_to(hub).parts[0]
            if entry.is_symlink():
                links_to[real_path(entry)].add(entry)
            elif repository in repositories and entry.relative_to(repository).parts[:1] in (("blobs",), ("snapshots",)):
                repositories[repository].add(entry)
    own = {}
    shared = set()
    for record in records:
        blob = _safe_place(Path(record.path))
        if blob is None:
            continue
        if _is_shared(record, blob, links_to[blob]):
            shared.add(blob)
        else:
            own[blob] = OwnBlob(record=record, links=tuple(sorted(links_to[blob])))
    models = tuple(_linked_models(paths, homes))
    return HubCaches(homes=tuple(homes), models=models, repositories=repositories, own=own, shared=frozenset(shared))


def repository_name(folder: Path) -> str:
    return folder.name.removeprefix("models--").replace("--", "/")


def _safe_place(blob: Path) -> Path | None:
    """Return where a recorded blob really is, or None if it is no file or root will not follow a link to it."""
    with suppress(OSError, AgentError), pinned(blob.parent) as folder:
        if stat.S_ISREG((folder / blob.name).lstat().st_mode):
            return folder.resolve() / blob.name
    return None


def _is_shared(record: FetchedBlob, blob: Path, links: set[Path]) -> bool:
    with suppress(FileNotFoundError):
        if blob.lstat().st_nlink > 1:
            return True
    if record.links is None:
        # Its links were not recorded. hostctl made one, and cannot tell who made any other.
        return len(links) > 1
    return not links <= {real_path(Path(link).parent) / Path(link).name for link in record.links}


def _linked_models(paths: Paths, homes: Iterable[Path]) -> list[LinkedModel]:
    verified = {}
    for name in record_names(paths):
        if record := read_record(paths, name, VerifiedFiles):
            verified[name] = {step for file in record.files for step in trail(Path(file))}
    models = []
    for home in homes:
        for link in _list(real_path(home / LINKS_FOLDER)):
            snapshot = real_path(link)
            if not link.is_symlink() or snapshot.parent.name != "snapshots":
                continue
            records = tuple(name for name, files in verified.items() if link in files)
            files = {file for name in records for file in verified[name]}
            if not records:
                files = {step for file in entries_below(snapshot) for step in trail(file)}
            repository = snapshot.parents[1]
            models.append(LinkedModel(link=link, repository=repository, files=frozenset(files), records=records))
    return models


def _list(folder: Path) -> list[Path]:
    try:
        return sorted(Path(entry.path) for entry in os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
