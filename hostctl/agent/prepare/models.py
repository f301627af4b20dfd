"""A model from the hub, or one that is on the host and has checksums. Its place appears only once it is verified."""

import difflib
import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.headers import DamagedModel
from hostctl.agent.headers.model import all_parts, describe_path
from hostctl.agent.prepare import checksums, state
from hostctl.agent.prepare.cache import Cache, link
from hostctl.agent.prepare.download import Download
from hostctl.agent.prepare.formatting import size_in_words
from hostctl.agent.prepare.hub import DEFAULT_ENDPOINT, File, Interrupted, Repository
from hostctl.agent.prepare.progress import Job
from hostctl.agent.protocol import Json

_WEIGHTS = (".gguf", ".safetensors", ".bin", ".pt", ".pth")
_MOST_KEPT_FREE = 1 << 30


def verify_in_place(job: Job, need: Json) -> None:
    path = Path(need["path"])
    if not path.exists():
        raise AgentError(f"{path} does not exist. Put the model there, or correct `path`.")
    if path.is_dir() and need["sha256"]:
        raise AgentError(f"{path} is a folder, and `sha256` is the checksum of one file. Use `checksums`.")
    folder, names = (path, _names_in(path)) if path.is_dir() else (path.parent, all_parts(path.name))
    _verify(job, need, folder, names)
    state.record_verified(need, [folder / name for name in _with_list(need, names)])


def fetch(job: Job, need: Json) -> None:
    cache, place = Cache(Path(need["home"]), need["repository"]), Path(need["link"])
    commit = place.readlink().name if place.is_symlink() else _whole_in_cache(need, cache)
    if commit and need["file"] and _is_whole(need, cache.snapshot(commit)):
        names = all_parts(need["file"])
    else:
        with job.turn("download"):
            commit, names = _complete(job, need, cache, commit)
    snapshot = cache.snapshot(commit)
    _verify(job, need, snapshot, names)
    if "model-damaged" not in need["ignore"] and (damage := _damage(need, snapshot) or _altered(job, snapshot, names)):
        raise AgentError(
            f"{damage}. If the hub's copy is sound, delete the blob that this links to, and run this again."
        )
    cache.name_commit(need["revision"], commit)
    if not place.is_symlink():
        link(place, snapshot)
    state.record_verified(need, [place / name for name in _with_list(need, names)])


def _whole_in_cache(need: Json, cache: Cache) -> str | None:
    """Weights that are here are used, even if their branch has moved on."""
    commit = cache.commit_of(need["revision"])
    return commit if commit and _is_whole(need, cache.snapshot(commit)) else None


def _is_whole(need: Json, snapshot: Path) -> bool:
    names = all_parts(need["file"]) if need["file"] else ["config.json"]
    has_weights = bool(need["file"]) or any(path.suffix in _WEIGHTS for path in snapshot.glob("*"))
    present = all((snapshot / name).exists() for name in _with_list(need, names))
    return present and has_weights and not _damage(need, snapshot)


def _damage(need: Json, snapshot: Path) -> str | None:
    """What the headers say, for the kinds of model that have them."""
    model = snapshot / (need["file"] or "")
    try:
        if model.suffix == ".gguf" or (model / "config.json").exists():
            describe_path(model)
    except DamagedModel as damage:
        return str(damage).rstrip(".")
    return None


def _altered(job: Job, snapshot: Path, names: list[str]) -> str | None:
    """Weights that have been written to since their download. A blob is named by its checksum."""
    for name in names:
        blob = (snapshot / name).resolve()
        was_hashed = name.endswith(_WEIGHTS) and len(blob.name) == 64 and checksums.has_been_read(blob)
        if was_hashed and checksums.digest_of(job, snapshot / name) != blob.name:
            return f"{snapshot / name} has changed since it was downloaded"
    return None


def _complete(job: Job, need: Json, cache: Cache, commit: str | None) -> tuple[str, list[str]]:
    """Downloads what the cache lacks. Gives the commit, and the names of the model's files."""
    repository = _repository(job, need)
    job.step(f"asking {repository.endpoint} about {repository.name}")
    try:
        commit = commit or repository.commit_of(need["revision"])
        files = repository.files(commit)
    except AgentError as error:
        if commit and _is_whole(need, cache.snapshot(commit)):
            job.warn(f"the files in the cache are used as they are, since the hub gave no list of them: {error}")
            return commit, _names_in(cache.snapshot(commit))
        if isinstance(error, Interrupted):
            raise AgentError(f"{error}. Check the host's network, and run this again.") from None
        raise
    names = _chosen(need, files)
    _download(job, need, cache, repository, commit, files, names)
    return commit, names


def _repository(job: Job, need: Json) -> Repository:
    with suppress(OSError):  # What `hf auth login` left.
        job.token = job.token or Path(need["home"], "token").read_text(errors="replace").strip()
    return Repository(job.endpoint or os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT, need["repository"], job.token)


def _download(
    job: Job, need: Json, cache: Cache, repository: Repository, commit: str, files: dict[str, File], names: list[str]
) -> None:
    snapshot = cache.snapshot(commit)
    lacking = [files[name] for name in _with_list(need, names) if not _holds(snapshot / name, files[name])]
    absent = {file.blob: file for file in lacking if not _holds(cache.blob(file), file)}.values()
    if "disk-space" not in need["ignore"]:
        _check_room(cache, absent)
    download = Download(job, repository, commit, cache, sum(file.size for file in absent))

    def bring(file: File) -> None:
        with cache.writing(job, file):
            if not _holds(cache.blob(file), file):
                download.fetch(file)
            link(snapshot / file.name, cache.blob(file))

    if need["checksums"] and files[need["checksums"]] in lacking:
        bring(files[need["checksums"]])
    # The hub states each large file's SHA-256, so a wrong one is known before the hours of download.
    for name, digest, source in _expected(need, snapshot, names):
        if files[name].is_large and files[name].blob != digest:
            raise _mismatch(f"{name} at commit {commit[:10]} on the hub", files[name].blob, digest, source)
    for file in lacking:
        bring(file)


def _chosen(need: Json, files: dict[str, File]) -> list[str]:
    names = all_parts(need["file"]) if need["file"] else list(files)
    for name in _with_list(need, names):
        if name not in files:
            nearest = difflib.get_close_matches(name, files.keys() - set(names), n=1)
            advice = (
                f"Did you mean {nearest[0]}?" if nearest else "Check the model's `file`, `checksums` and `revision`."
            )
            raise AgentError(f"{need['repository']} has no {name} at revision {need['revision']}. {advice}")
    if not names:
        raise AgentError(f"{need['repository']} is empty at revision {need['revision']}. Check `hf` and `revision`.")
    ggufs = [name for name in names if name.endswith(".gguf")]
    if not need["file"] and ggufs and not any(name.endswith(".safetensors") for name in names):
        raise AgentError(f"{need['repository']} holds GGUF files. Choose one with `file`: {', '.join(ggufs[:10])}")
    return names


def _holds(path: Path, file: File) -> bool:
    """A small file may have been edited on purpose, as config.json often is."""
    return path.exists() and not (file.is_large and path.stat().st_size < file.size)


def _check_room(cache: Cache, files: Iterable[File]) -> None:
    begun = {file: cache.partial(file).stat().st_size if cache.partial(file).exists() else 0 for file in files}
    needed = sum(file.size - size for file, size in begun.items())
    folder = next(path for path in (cache.folder, *cache.folder.parents) if path.exists())
    disk = shutil.disk_usage(folder)
    if needed > 0 and needed + min(_MOST_KEPT_FREE, disk.total // 100) > disk.free:
        size, free = size_in_words(needed), size_in_words(disk.free)
        raise AgentError(
            f"the download needs {size} and a little to spare, and {folder} has {free} free. "
            "Make room, or move hostctl_hf_home. On a disk that compresses, set `ignore: [disk-space]`."
        )


def _verify(job: Job, need: Json, folder: Path, names: list[str]) -> None:
    for name in _with_list(need, names):
        if not (folder / name).is_file():
            raise AgentError(f"{folder / name} is missing. Put it there, or correct the model's keys.")
    for name, digest, source in _expected(need, folder, names):
        if (actual := checksums.digest_of(job, folder / name)) != digest:
            raise _mismatch(str(folder / name), actual, digest, source)


def _expected(need: Json, folder: Path, names: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each file's name, its digest, and who says so."""
    if need["sha256"]:
        yield names[0], need["sha256"], "`sha256`"
    if listing := need["checksums"]:
        names = [name for name in names if name != listing]
        matched = checksums.match(checksums.read_list(folder / listing), posixpath.dirname(listing), names)
        # A list need not cover a README, but one that leaves weights out would pass without vouching for them.
        weights = [name for name in names if name.endswith(_WEIGHTS) and ("/" not in name or need.get("file"))]
        if unlisted := [name for name in (weights if matched else weights or names) if name not in matched]:
            raise AgentError(
                f"{listing} has no checksum for {unlisted[0]}. Name a list that has, or remove `checksums`."
            )
        yield from ((name, digest, listing) for name, digest in matched.items())


def _mismatch(file: str, actual: str, expected: str, source: str) -> AgentError:
    return AgentError(
        f"the checksum of {file} is {actual}, and {source} says {expected}. "
        "Replace the file if it is damaged; if it is another version, correct the checksum or the `revision`."
    )


def _with_list(need: Json, names: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, [*names, need["checksums"]])))


def _names_in(folder: Path) -> list[str]:
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(name.as_posix() for name in names if not any(part.startswith(".") for part in name.parts))
