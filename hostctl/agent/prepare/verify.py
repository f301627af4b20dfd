"""Holding a model's files to its `sha256` or its list of checksums. A file is read again only after it has changed."""

import hashlib
import posixpath
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import HubModel, LocalModel
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.prepare.checksum_lists import match_names, read_checksum_list
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.state import FileStamp, file_stamp, read_record, write_record
from hostctl.agent.state.paths import Paths

CHUNK_BYTES = 1 << 20
WEIGHT_SUFFIXES = (".gguf", ".safetensors", ".bin", ".pt", ".pth")


@frozen
class ExpectedChecksum:
    name: str
    sha256: str
    stated_by: str


@frozen
class StoredChecksum:
    """It holds for as long as the file has this stamp."""

    stamp: FileStamp | None
    sha256: str


def verify_files(job: Job, model: HubModel | LocalModel, folder: Path, names: list[str]) -> None:
    """Raise AgentError unless each of these files of the folder exists, and has any checksum that is stated for it."""
    for name in with_checksum_list(model, names):
        if not (folder / name).is_file():
            raise AgentError(f"{folder / name} is missing. Put it there, or correct the model's keys.")
    for expected in expected_checksums(model, folder, names):
        actual = file_checksum(job, folder / expected.name)
        if actual != expected.sha256:
            raise checksum_mismatch(str(folder / expected.name), actual, expected)


def expected_checksums(model: HubModel | LocalModel, folder: Path, names: list[str]) -> list[ExpectedChecksum]:
    expected = []
    if model.sha256:
        expected.append(ExpectedChecksum(names[0], model.sha256, "`sha256`"))
    if model.checksums:
        names = [name for name in names if name != model.checksums]
        listed = match_names(read_checksum_list(folder / model.checksums), posixpath.dirname(model.checksums), names)
        if unlisted := _wrongly_unlisted(model, names, listed):
            raise AgentError(
                f"{model.checksums} has no checksum for {unlisted[0]}. Name a list that has, or remove `checksums`."
            )
        expected += [ExpectedChecksum(name, sha256, model.checksums) for name, sha256 in listed.items()]
    return expected


def _wrongly_unlisted(model: HubModel | LocalModel, names: list[str], listed: dict[str, str]) -> list[str]:
    """Return the files that a list leaves out, and must not.

    A list need not cover a README, or the spare weights that a snapshot keeps in a subfolder. But one that leaves out
    the model's own weights, or covers nothing, would pass without vouching for the model.
    """
    weights = [name for name in names if name.endswith(WEIGHT_SUFFIXES)]
    names_one_file = isinstance(model, HubModel) and bool(model.file or model.quant)
    if not names_one_file:
        weights = [name for name in weights if "/" not in name]
    if not weights and not listed:
        return names
    return [name for name in weights if name not in listed]


def checksum_mismatch(file: str, actual: str, expected: ExpectedChecksum) -> AgentError:
    summary = f"the checksum of {file} is {actual}, and {expected.stated_by} says {expected.sha256}"
    hint = "Replace the file if it is damaged; if it is another version, correct the checksum or the `revision`"
    return AgentError(Failure(summary, FailureCode.MODEL_DAMAGED, hint=hint))


def with_checksum_list(model: HubModel | LocalModel, names: list[str]) -> list[str]:
    """Return the names, and that of the model's list of checksums if it has one."""
    if model.checksums and model.checksums not in names:
        return [*names, model.checksums]
    return names


def file_names(folder: Path) -> list[str]:
    """Return the paths from the folder of all the files below it, except hidden ones."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(file.as_posix() for file in files if not any(part.startswith(".") for part in file.parts))


def file_checksum(job: Job, file: Path) -> str:
    """Return the file's SHA-256, without reading it if it is as it was the last time."""
    stamp = file_stamp(file)
    stored = stored_checksum(job.paths, file)
    if stored and stored.stamp == stamp:
        return stored.sha256
    job.begin_step(f"verifying {file.name}")
    digest = hashlib.sha256()
    size = file.stat().st_size
    with file.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            digest.update(chunk)
            job.report_bytes(stream.tell(), size)
    if file_stamp(file) != stamp:
        raise AgentError(f"{file} is being written to. Run this again once it is whole.")
    store_checksum(job.paths, file, digest.hexdigest())
    return digest.hexdigest()


def stored_checksum(paths: Paths, file: Path) -> StoredChecksum | None:
    return read_record(paths, _record_name(file), StoredChecksum)


def store_checksum(paths: Paths, file: Path, sha256: str) -> None:
    write_record(paths, _record_name(file), StoredChecksum(file_stamp(file), sha256))


def _record_name(file: Path) -> str:
    return f"digests/{hashlib.sha256(bytes(file.resolve())).hexdigest()[:32]}"
