"""A model from the hub. The link that units read it by appears only once its files are whole and verified."""

import difflib
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.headers import DamagedModel
from hostctl.agent.headers.model import all_parts, describe_path
from hostctl.agent.messages.artifacts import Artifact, HubModel
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.prepare import HubAccess
from hostctl.agent.prepare import verify
from hostctl.agent.prepare.cache import RepositoryCache, make_link
from hostctl.agent.prepare.download import Download
from hostctl.agent.prepare.formatting import size_in_words
from hostctl.agent.prepare.hub import DEFAULT_ENDPOINT, SHA256_LENGTH, HubFile, HubUnavailable, Repository
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.state import record_verified

_MOST_KEPT_FREE_BYTES = 1 << 30
_MOST_GGUFS_LISTED = 10


def fetch_hub_model(job: Job, artifact: Artifact, model: HubModel, hub: HubAccess) -> None:
    """Download what the cache lacks of the model, verify it, make its link and record it. Or raise AgentError."""
    cache = RepositoryCache(Path(model.home), model.repository)
    link = Path(model.link)
    commit = _commit_in_use(model, cache)
    if commit and model.file and _is_whole(model, cache.snapshot(commit)):
        names = all_parts(model.file)
    else:
        with job.exclusive("download"):
            repository = _open_repository(job, model, hub)
            commit, names = _complete_snapshot(job, model, repository, cache, commit, artifact.ignore)
    snapshot = cache.snapshot(commit)
    verify.verify_files(job, model, snapshot, names)
    if "model-damaged" not in artifact.ignore:
        _refuse_damage(job, model, snapshot, names)
    cache.write_ref(model.revision, commit)
    if not link.is_symlink():
        make_link(link, snapshot)
    record_verified(job.paths, artifact.id, [link / name for name in verify.with_checksum_list(model, names)])


def _commit_in_use(model: HubModel, cache: RepositoryCache) -> str | None:
    """Return the commit that this host already has for the model. It is kept even if its branch has moved on."""
    link = Path(model.link)
    if link.is_symlink():
        return link.readlink().name
    commit = cache.resolve_commit(model.revision)
    if commit and _is_whole(model, cache.snapshot(commit)):
        return commit
    return None


def _is_whole(model: HubModel, snapshot: Path) -> bool:
    """Judge by the files alone, without the hub's list of them."""
    if model.file:
        names = all_parts(model.file)
    elif any(path.suffix in verify.WEIGHT_SUFFIXES for path in snapshot.glob("*")):
        names = ["config.json"]
    else:
        return False
    if not all((snapshot / name).exists() for name in verify.with_checksum_list(model, names)):
        return False
    return _header_damage(model, snapshot) is None


def _refuse_damage(job: Job, model: HubModel, snapshot: Path, names: list[str]) -> None:
    damage = _header_damage(model, snapshot) or _altered_weights(job, snapshot, names)
    if damage:
        hint = "If the hub's copy is sound, delete the blob that this links to, and run this again"
        raise AgentError(Failure(damage, FailureCode.MODEL_DAMAGED, hint=hint))


def _header_damage(model: HubModel, snapshot: Path) -> str | None:
    """Say what is wrong with the headers, for the kinds of model that have them."""
    path = snapshot / model.file if model.file else snapshot
    try:
        if path.suffix == ".gguf" or (path / "config.json").exists():
            describe_path(path)
    except DamagedModel as damage:
        return str(damage)
    return None


def _altered_weights(job: Job, snapshot: Path, names: list[str]) -> str | None:
    """Name the first weights that were written to after their download. A large blob is named by its checksum."""
    for name in names:
        blob = (snapshot / name).resolve()
        is_large_blob = name.endswith(verify.WEIGHT_SUFFIXES) and len(blob.name) == SHA256_LENGTH
        if not is_large_blob or verify.stored_checksum(job.paths, blob) is None:
            continue
        if verify.file_checksum(job, snapshot / name) != blob.name:
            return f"{snapshot / name} has changed since it was downloaded"
    return None


def _open_repository(job: Job, model: HubModel, hub: HubAccess) -> Repository:
    token = hub.token
    if not token:
        with suppress(OSError):  # This is where `hf auth login` saves it.
            token = Path(model.home, "token").read_text(errors="replace").strip()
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
) -> tuple[str, list[str]]:
    """Download what the cache lacks, and return the commit and the names of the model's files."""
    job.begin_step(f"asking {repository.endpoint} about {repository.name}")
    try:
        commit = commit or repository.resolve_commit(model.revision)
        files = repository.files(commit)
    except AgentError as error:
        if commit and _is_whole(model, cache.snapshot(commit)):
            job.warn(f"the files in the cache are used as they are, since the hub gave no list of them: {error}")
            return commit, verify.file_names(cache.snapshot(commit))
        if isinstance(error, HubUnavailable):
            raise AgentError(f"{error}. Check the host's network, and run this again.") from None
        raise

    names = _select_files(model, files)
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
    return commit, names


def _select_files(model: HubModel, files: dict[str, HubFile]) -> list[str]:
    """Return the names of the repository's files that make up the model, or raise AgentError."""
    names = all_parts(model.file) if model.file else list(files)
    for name in verify.with_checksum_list(model, names):
        if name not in files:
            advice = "Check the model's `file`, `checksums` and `revision`."
            if nearest := difflib.get_close_matches(name, files.keys() - set(names), n=1):
                advice = f"Did you mean {nearest[0]}?"
            raise AgentError(f"{model.repository} has no {name} at revision {model.revision}. {advice}")
    if not names:
        raise AgentError(f"{model.repository} is empty at revision {model.revision}. Check `hf` and `revision`.")
    ggufs = [name for name in names if name.endswith(".gguf")]
    if not model.file and ggufs and not any(name.endswith(".safetensors") for name in names):
        choices = ", ".join(ggufs[:_MOST_GGUFS_LISTED])
        raise AgentError(f"{model.repository} holds GGUF files. Choose one with `file`: {choices}")
    return names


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
