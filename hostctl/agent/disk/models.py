"""The models on a host, and which of their files nothing needs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from hostctl.agent.disk.claims import Claim, FoundItem, Purpose, with_users
from hostctl.agent.disk.hub_cache import LINKS_FOLDER, HubCaches, LinkedModel, repository_name
from hostctl.agent.disk.links import entries_below, file_size, real_path
from hostctl.agent.disk.model_removal import delete_model
from hostctl.agent.disk.reach import ClaimedFiles, follow_all, follow_folder
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.headers.model import all_parts
from hostctl.agent.messages.artifacts import HubModel
from hostctl.agent.messages.disk import DiskItem, ItemKind
from hostctl.agent.prepare.cache import RepositoryCache
from hostctl.agent.prepare.file_choice import choose_files
from hostctl.agent.prepare.verify import file_names
from hostctl.agent.state.paths import Paths


@frozen(kw_only=True)
class _BlobGroup:
    """The files of one item."""

    name: str
    path: Path
    blobs: frozenset[Path]
    model: LinkedModel | None = None


def find_hub_models(
    paths: Paths, caches: HubCaches, reached: ClaimedFiles, in_use: Mapping[Path, str]
) -> list[FoundItem]:
    """Return an item for each model that has a link, and for the other files of each repository."""
    reached = [(claim, files | _files_in_caches(claim, files, caches)) for claim, files in reached]
    groups = list(_groups(caches))
    items = [_judge(group, caches, reached, in_use) for group in groups]
    kept = {file for claim, files in reached if claim.purpose is not Purpose.NONE for file in files} | in_use.keys()
    for group, item in zip(groups, items, strict=True):
        if not item.prunable:
            kept |= group.blobs
    found = []
    # A blob that several share goes with the last of them, so that no model is left with a hole in it.
    for group, item in reversed(list(zip(groups, items, strict=True))):
        if not item.prunable:
            found.append(FoundItem(item))
            continue
        blobs = {blob: caches.own[blob] for blob in group.blobs - kept if blob in caches.own}
        kept |= blobs.keys()
        item = replace(item, freed_bytes=sum(map(file_size, blobs)))
        found.append(FoundItem(item, partial(delete_model, paths, group.model, blobs)))
    return found[::-1]


def find_path_models(caches: HubCaches, claims: Sequence[Claim]) -> Iterator[FoundItem]:
    """Yield the models that are the owner's own. They are shown for their size, and never deleted."""
    links = [home / LINKS_FOLDER for home in caches.homes]
    for name in sorted({model for claim in claims for model in claim.models}):
        path = Path(name)
        is_from_the_hub = any(real_path(folder) in links for folder in path.parents)
        files = follow_all(path.parent / part for part in all_parts(path.name)) | follow_folder(real_path(path))
        size = sum(file_size(file) for file in files if not file.is_symlink())
        if is_from_the_hub or not size:
            continue
        item = DiskItem(kind=ItemKind.MODEL, name=name, path=name, size_bytes=size, kept_because="it is a path model")
        users = [claim for claim in claims if name in claim.models and claim.purpose is not Purpose.PATH_MODEL]
        yield FoundItem(with_users(item, users))


def _groups(caches: HubCaches) -> Iterator[_BlobGroup]:
    linked: set[Path] = set()
    for model in caches.models:
        blobs = frozenset(file for file in model.files if not file.is_symlink() and file.is_file())
        linked |= blobs
        yield _BlobGroup(name=_model_name(model), path=model.link, blobs=blobs, model=model)
    for folder, files in caches.repositories.items():
        name = repository_name(folder)
        others = files - linked
        if own := others & caches.own.keys():
            yield _BlobGroup(name=f"{name} (incomplete)", path=folder / "blobs", blobs=frozenset(own))
        if others - own:
            yield _BlobGroup(name=name, path=folder, blobs=frozenset(others - own))


def _model_name(model: LinkedModel) -> str:
    """Name the repository, its commit, and for a GGUF the file, which tells the quants apart."""
    snapshot = real_path(model.link)
    name = f"{repository_name(model.repository)}@{snapshot.name[:7]}"
    ggufs = sorted(file for file in model.files if file.suffix == ".gguf" and file.is_relative_to(snapshot))
    if ggufs:
        return f"{name} {max(ggufs, key=lambda file: file_size(real_path(file))).name}"
    return name


def _judge(group: _BlobGroup, caches: HubCaches, reached: ClaimedFiles, in_use: Mapping[Path, str]) -> DiskItem:
    """A model stands or falls with its weights. Its small files are often those of another revision too."""
    weights = max(sorted(group.blobs), key=file_size, default=None)
    marks = {group.model.link, weights} if group.model else set(group.blobs)
    processes = sorted(in_use[blob] for blob in group.blobs if blob in in_use and blob in marks)
    kept_because = None
    if weights in caches.shared:
        kept_because = "something else links to its files"
    elif weights and weights not in caches.own:
        kept_because = "hostctl has no record of fetching it"
    elif processes:
        kept_because = f"{processes[0]} has it open"
    size = sum(map(file_size, group.blobs))
    item = DiskItem(
        kind=ItemKind.MODEL, name=group.name, path=str(group.path), size_bytes=size, kept_because=kept_because
    )
    return with_users(item, (claim for claim, files in reached if not files.isdisjoint(marks)))


def _files_in_caches(claim: Claim, reached: set[Path], caches: HubCaches) -> set[Path]:
    """Return what a claim needs beyond the paths that it names, such as the projector beside a model."""
    files: set[Path] = set()
    own_repositories = set()
    for wanted in claim.hub_models:
        folder = real_path(RepositoryCache(Path(wanted.home), wanted.repository).folder)
        own_repositories.add(folder)
        files |= _files_that_a_fetch_would_use(wanted, folder, caches)
    for model in caches.models:
        if model.link in reached or model.link in files:
            files |= model.files
            own_repositories.add(model.repository)
    # A flag may name a repository, as -hf REPO:QUANT does. A service's own repository is often its served name.
    mentioned = {word.partition(":")[0].lower() for word in claim.words}
    for folder, blobs in caches.repositories.items():
        if folder not in own_repositories and repository_name(folder).lower() in mentioned:
            files |= blobs
    return files


def _files_that_a_fetch_would_use(wanted: HubModel, folder: Path, caches: HubCaches) -> set[Path]:
    link = Path(wanted.link)
    if link.is_symlink():
        return {real_path(link.parent) / link.name} | _chosen_files(wanted, [real_path(link)])
    commit = RepositoryCache(Path(wanted.home), wanted.repository).resolve_commit(wanted.revision)
    snapshots = [folder / "snapshots" / commit] if commit else []
    # What belongs to no model may be the part of this one that has come so far.
    linked = {file for model in caches.models for file in model.files}
    return _chosen_files(wanted, snapshots) | (set(entries_below(folder / "blobs")) - linked)


def _chosen_files(wanted: HubModel, snapshots: Iterable[Path]) -> set[Path]:
    files: set[Path] = set()
    # Extra files that have yet to come must not hide the weights that are here.
    weights_alone = replace(wanted, projector=None, extra_files=(), checksums=None)
    for snapshot in snapshots:
        for model in (wanted, weights_alone):
            with suppress(AgentError):
                files |= follow_all(snapshot / name for name in choose_files(model, file_names(snapshot)).names)
    return files
