"""The record of the blobs that hostctl itself downloaded, as against those that it found in a cache."""

import hashlib
import os
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.prepare.state import read_record, record_names, write_record
from hostctl.agent.state.paths import Paths

_FOLDER = "fetched"


@frozen
class FetchedBlob:
    path: str
    size: int
    mtime_ns: int


def record_fetched(paths: Paths, blob: Path, status: os.stat_result) -> None:
    """Call this before the blob gets its name, so that a power cut cannot leave one unrecorded."""
    name = hashlib.sha256(bytes(blob)).hexdigest()[:32]
    write_record(paths, f"{_FOLDER}/{name}", FetchedBlob(str(blob), status.st_size, status.st_mtime_ns))


def fetched_blobs(paths: Paths) -> list[FetchedBlob]:
    """Return the blobs that hostctl downloaded, and that nobody has since removed, replaced or written to."""
    records = (read_record(paths, name, FetchedBlob) for name in record_names(paths, _FOLDER))
    return [record for record in records if record and _is_unchanged(record)]


def _is_unchanged(blob: FetchedBlob) -> bool:
    try:
        status = Path(blob.path).lstat()
    except OSError:
        return False
    return (status.st_size, status.st_mtime_ns) == (blob.size, blob.mtime_ns)
