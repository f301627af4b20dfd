"""A model from the hub. The link that units read it by appears only once its files are whole and verified."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.headers import DamagedModel
from hostctl.agent.headers.model import describe_path
from hostctl.agent.messages.artifacts import CHOSEN_MODEL_SUFFIX, CHOSEN_PROJECTOR_SUFFIX, Artifact, HubModel
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.prepare import HubAccess
from hostctl.agent.prepare import verify
from hostctl.agent.prepare.cache import RepositoryCache, make_link, saved_token, write_link
from hostctl.agent.prepare.download import Download
from hostctl.agent.prepare.file_choice import ChosenFiles, choose_files
from hostctl.agent.prepare.formatting import size_in_words
from hostctl.agent.prepare.hub import (
    COMMIT,
    DEFAULT_ENDPOINT,
    SHA256_LENGTH,
    HubFile,
    HubUnavailable,
    RateLimited,
    Repository,
)
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.rate_limit import RateLimitWaits
from hostctl.agent.prepare.state import record_verified

_MOST_KEPT_FREE_BYTES = 1 << 30


def fetch_hub_model(job: Job, artifact: Artifact, model: HubModel, hub: HubAccess) -> None:
    """Download what the cache lacks of the model, verify it, make its links and record it. Or raise AgentError."""
    cache = RepositoryCache(Path(model.home), model.repository)
    link = Path(model.link)
    commit = _commit_in_use(model, cache)
    # Only the hub knows all that a quant, a pattern or a whole repository stands for.
    names_its_files = model.file and not (model.extra_files or model.chooses_projector)
    chosen = _whole_in_cache(model, cache, commit) if names_its_files else None
    if commit is None or chosen is None:
        with job.exclusive("download"):
            repository = _open_repository(job, model, hub)
            commit, chosen = _complete_snapshot(job, model, repository, cache, commit, artifact.ignore)
    snapshot = cache.snapshot(commit)
    cache.check_links(commit)
    verify.verify_files(job, model, snapshot, chosen.names)
    if "model-damaged" not in artifact.ignore:
        _refuse_damage(job, snapshot, chosen)
    cache.write_ref(model.revision, commit)
    if not link.is_symlink():
        make_link(link, snapshot)
    files = [link / name for name in verify.with_checksum_list(model, chosen.names)]
    record_verified(job.paths, artifact.id, files + _link_chosen_files(model, chosen))


def _link_chosen_files(model: HubModel, chosen: ChosenFiles) -> list[Path]:
    """Give the files that were chosen here the names that units know them by, and return those."""
    files = {}
    if model.quant:
        files[CHOSEN_MODEL_SUFFIX] = chosen.file
    if model.chooses_projector:
        files[CHOSEN_PROJECTOR_SUFFIX] = chosen.projector
    links = []
    for suffix, name in files.items():
        if name:
            links.append(Path(model.link + suffix))
            write_link(links[-1], f"{Path(model.link).name}/{name}")
    return links


def _commit_in_use(model: HubModel, cache: RepositoryCache) -> str | None:
    """Return the commit that this host already has for the model. It is kept even if its branch has moved on."""
    link = Path(model.link)
    if link.is_symlink():
        commit = link.readlink().name
        if not COMMIT.fullmatch(commit):
            raise AgentError(f"{link} does not lead to a snapshot. Remove it, and run this again.")
        return commit
    cached = cache.resolve_commit(model.revision)
    weights_alone = replace(model, projector=None, extra_files=())
    return cached if _whole_in_cache(weights_alone, cache, cached) else None


def _whole_in_cache(model: HubModel, cache: RepositoryCache, commit: str | None) -> ChosenFiles | None:
    """Return the model's files if it is whole, judging by the snapshot alone, without the hub's list."""
    if commit is None:
        return None
    cache.check_links(commit)
    snapshot = cache.snapshot(commit)
    try:
        chosen = choose_files(model, verify.file_names(snapshot))
    except AgentError:
        return None
    has_weights = any(name.endswith(verify.WEIGHT_SUFFIXES) and "/" not in name for name in chosen.names)
    if chosen.file is None and not (has_weights and "config.json" in chosen.names):
        return None
    return None if _header_damage(snapshot, chosen) else chosen


def _refuse_damage(job: Job, snapshot: Path, chosen: ChosenFiles) -> None:
    damage = _header_damage(snapshot, chosen) or _altered_weights(job, snapshot, chosen.names)
    if damage:
        hint = "If the hub's copy is sound, delete the blob that this links to, and run this again"
        raise AgentError(Failure(damage, FailureCode.MODEL_DAMAGED, hint=hint))


def _header_damage(snapshot: Path, chosen: ChosenFiles) -> str | None:
    """Say what is wrong with the headers, for the kinds of model that have them."""
    paths = [snapshot / name for name in (chosen.file, chosen.projector) if name]
    try:
        for path in paths or [snapshot]:
            if path.suffix == ".gguf" or (path / "config.json").exists():
                describe_path(path)
    except DamagedModel as damage:
        return str(damage)
    return None


def _altered_weights(job: Job, snapshot: Path, names: list[str]) -> str | None:
    """Name the first weights that were written to after their download. A large blob is named by its checksum."""
    for name in names:
        path = snapshot / name
        if not name.endswith(verify.WEIGHT_SUFFIXES) or not path.is_symlink():
            continue
        # The blob may itself be a link into the store that repositories share, where names are another kind of hash.
        checksum = path.readlink().name
        if len(checksum) != SHA256_LENGTH or verify.stored_checksum(job.paths, path) is None:
            continue
        if verify.file_checksum(job, path) != checksum:
            return f"{path} has changed since it was downloaded"
    return None


def _open_repository(job: Job, model: HubModel, hub: HubAccess) -> Repository:
    token = hub.token
    if not token:
        try:
            token = saved_token(Path(model.home))
        except OSError as error:
            job.warn(f"{model.home}/token is not used: {error.strerror or error}; set hostctl_hf_token instead")
    if token:
        job.hide(token)
    endpoint = hub.endpoint or os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT
    return Repository(endpoint, model.repository, token)


def _complete_snapshot(
    job: Job,
    model: HubModel,
    repository: Repository,
    cache: RepositoryCache,
    commit: str | None,
    ignore: tuple[str, ...],
) -> tuple[str, ChosenFiles]:
    """Download what the cache lacks, and return the commit and the model's files."""
    cached = _whole_in_cache(model, cache, commit)
    try:
        # A model that looks whole may still lack its projector, which is worth a wait.
        patient = cached is None or model.chooses_projector
        commit, files = _list_files(job, repository, model.revision, commit, patient=patient)
    except AgentError as error:
        if commit and cached:
            job.warn(f"the files in the cache are used as they are, since the hub gave no list of them: {error}")
            return commit, cached
        if isinstance(error, HubUnavailable):
            raise AgentError(f"{error}. Check the host's network, and run this again.") from None
        raise

    chosen = choose_files(model, files)
    names = chosen.names
    cache.check_links(commit)
    snapshot = cache.snapshot(commit)
    wanted = [files[name] for name in verify.with_checksum_list(model, names)]
    lacking = [file for file in wanted if not file.is_whole_at(snapshot / file.name)]
    # Files with the same content share one blob, which another revision may already have brought.
    new_blobs = {file.blob: file for file in lacking if not file.is_whole_at(cache.blob(file))}.values()
    if "disk-space" not in ignore:
        _require_disk_space(cache, new_blobs)

    download = Download(job, repository, commit, cache, total_bytes=sum(file.size for file in new_blobs))
    if model.checksums and files[model.checksums] in lacking:
        download.add_to_snapshot(files[model.checksums])
    # The hub states each large file's SHA-256, so a wrong one is known before the hours of download.
    for expected in verify.expected_checksums(model, snapshot, names):
        file = files[expected.name]
        if file.is_large and file.blob != expected.sha256:
            raise verify.checksum_mismatch(f"{file.name} at commit {commit[:10]} on the hub", file.blob, expected)
    for file in lacking:
        download.add_to_snapshot(file)
    return commit, chosen


def _list_files(
    job: Job, repository: Repository, revision: str, commit: str | None, *, patient: bool
) -> tuple[str, dict[str, HubFile]]:
    """Return the commit and its files. If `patient`, wait whenever the hub says that it has been asked too much."""
    waits = RateLimitWaits(job)
    while True:
        job.begin_step(f"asking {repository.endpoint} about {repository.name}")
        try:
            commit = commit or repository.resolve_commit(revision)
            return commit, repository.files(commit)
        except RateLimited as limit:
            if not patient:
                raise
            waits.wait(limit)


def _require_disk_space(cache: RepositoryCache, files: Iterable[HubFile]) -> None:
    needed = 0
    for file in files:
        needed += file.size
        with suppress(FileNotFoundError):
            needed -= cache.partial(file).stat().st_size
    folder = next(path for path in (cache.folder, *cache.folder.parents) if path.exists())
    disk = shutil.disk_usage(folder)
    spare = min(_MOST_KEPT_FREE_BYTES, disk.total // 100)
    if needed > 0 and needed + spare > disk.free:
        summary = (
            f"the download needs {size_in_words(needed)} and a little to spare, "
            f"and {folder} has {size_in_words(disk.free)} free"
        )
        hint = "Make room, or move hostctl_hf_home. On a disk that compresses, set `ignore: [disk-space]`"
        raise AgentError(Failure(summary, FailureCode.DISK_FULL, hint=hint))
