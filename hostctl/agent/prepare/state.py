"""Which needs are met. Every deploy asks, so this reads no weights and reaches no network."""

import json
from collections.abc import Iterable
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import STATE
from hostctl.agent.system.files import write_atomically
from hostctl.agent.system.programs import run_program

RECORDS = STATE / "prepared"
VERSION = 1
BUILT = ".hostctl-built"
_ENGINE_TIMEOUT_S = 30


def missing(needs: list[Json]) -> list[str]:
    engines = {need["engine"] for need in needs if need["kind"] == "image"}
    tags = {engine: _tags(engine) for engine in engines}

    def is_met(need: Json) -> bool:
        if need["kind"] == "image":
            return need["tag"] in tags[need["engine"]]
        if need["kind"] in ("pip", "git"):
            return Path(need["folder"], BUILT).exists() and Path(need["program"]).exists()
        verified = recall(need["id"]).get("files", {})
        return bool(verified) and all(stamp(Path(name)) == then for name, then in verified.items())

    return [need["id"] for need in needs if not is_met(need)]


def record_verified(need: Json, files: Iterable[Path]) -> None:
    remember(need["id"], {"files": {str(file): stamp(file) for file in files}})


def stamp(file: Path) -> list[int] | None:
    """Differs once the file has been written to or replaced."""
    try:
        status = file.stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def remember(name: str, record: Json) -> None:
    write_atomically(RECORDS / f"{name}.json", json.dumps({"version": VERSION, **record}))


def recall(name: str) -> Json:
    """A record that is lost or unreadable only means that the files are verified again."""
    try:
        record: Json = json.loads((RECORDS / f"{name}.json").read_bytes())
    except (OSError, ValueError):
        return {}
    return record if record.get("version") == VERSION else {}


def _tags(engine: str) -> list[str]:
    words = [engine, "images", "--format", "{{.Repository}}:{{.Tag}}", "localhost/hostctl"]
    try:
        return run_program(words, timeout=_ENGINE_TIMEOUT_S).stdout.split()
    except AgentError:
        return []  # The job will say what is wrong with the engine.
