"""Which artifacts a host already has. Every deploy asks, so this reads no weights and reaches no network."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import Artifact, ContainerImage, GitBuild, PipBuild
from hostctl.agent.messages.codec import Malformed, decode, encode
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import remove, write_atomically
from hostctl.agent.system.programs import run_program

VERSION = 1
BUILT_MARKER = ".hostctl-built"
_ENGINE_TIMEOUT_S = 30

FileStamp = tuple[int, int, int]  # Its size, mtime and ctime.
Record = TypeVar("Record")


@frozen
class VerifiedFiles:
    """A model's files, as they were when they were verified."""

    files: dict[str, FileStamp | None]


def unmet_artifacts(context: Context, artifacts: Sequence[Artifact]) -> list[str]:
    """Return the ids of the artifacts that are yet to be built, pulled, downloaded or verified."""
    engines = {artifact.source.engine for artifact in artifacts if isinstance(artifact.source, ContainerImage)}
    tags = {engine: _local_tags(engine) for engine in engines}

    def is_met(artifact: Artifact) -> bool:
        source = artifact.source
        if isinstance(source, ContainerImage):
            return source.tag in tags[source.engine]
        if isinstance(source, PipBuild | GitBuild):
            return Path(source.folder, BUILT_MARKER).exists() and Path(source.program).exists()
        return _is_still_verified(context.paths, artifact.id)

    return [artifact.id for artifact in artifacts if not is_met(artifact)]


def record_verified(paths: Paths, artifact_id: str, files: Iterable[Path]) -> None:
    write_record(paths, artifact_id, VerifiedFiles({str(file): file_stamp(file) for file in files}))


def file_stamp(file: Path) -> FileStamp | None:
    """Return a value that differs once the file has been written to or replaced, or None if there is no file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def write_record(paths: Paths, name: str, record: object) -> None:
    write_atomically(_record_file(paths, name), json.dumps({"version": VERSION, **encode(record)}))


def read_record(paths: Paths, name: str, kind: type[Record]) -> Record | None:
    """Return None for a record that is missing or unreadable, which only means that its files are verified again."""
    with suppress(OSError, json.JSONDecodeError, UnicodeDecodeError, Malformed):
        document = json.loads(_record_file(paths, name).read_bytes())
        if isinstance(document, dict) and document.get("version") == VERSION:
            return decode(kind, document)
    return None


def remove_record(paths: Paths, name: str) -> None:
    remove(_record_file(paths, name))


def record_names(paths: Paths, folder: str = ".") -> list[str]:
    pattern = _record_file(paths, f"{folder}/*")
    return [f"{folder}/{file.stem}" for file in sorted(pattern.parent.glob(pattern.name))]


def _record_file(paths: Paths, name: str) -> Path:
    return paths.state / "prepared" / f"{name}.json"


def _is_still_verified(paths: Paths, artifact_id: str) -> bool:
    verified = read_record(paths, artifact_id, VerifiedFiles)
    if verified is None or not verified.files:
        return False
    return all(file_stamp(Path(name)) == stamp for name, stamp in verified.files.items())


def _local_tags(engine: str) -> list[str]:
    command = [engine, "images", "--format", "{{.Repository}}:{{.Tag}}", "localhost/hostctl"]
    try:
        return run_program(command, timeout=_ENGINE_TIMEOUT_S).stdout.split()
    except AgentError:
        return []  # The job will say what is wrong with the engine.
