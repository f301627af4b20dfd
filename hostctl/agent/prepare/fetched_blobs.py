"""The record of the blobs that hostctl itself downloaded, as against those that it found in a cache."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.prepare.state import read_record, record_names, remove_record, write_record
from hostctl.agent.state.paths import Paths

PARTIAL_SUFFIX = ".incomplete"
_FOLDER = "fetched"


@frozen
class FetchedBlob:
    path: str
    size: int
    mtime_ns: int
    links: tuple[str, ...] | None = None
    """Those that hostctl made to it in snapshots. An older release did not record them."""
    inode: int | None = None
    """A partial download is known by this, since it grows."""

    def describes(self, status: os.stat_result) -> bool:
        """Whether this is still the file that was recorded."""
        if self.inode is not None:
            return status.st_ino == self.inode
        return (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns)


def record_fetched(paths: Paths, blob: Path, status: os.stat_result) -> None:
    """Call this before the blob gets its name, so that a power cut cannot leave one unrecorded."""
    write_record(paths, _record_name(blob), FetchedBlob(str(blob), status.st_size, status.st_mtime_ns, links=()))


def record_partial(paths: Paths, partial: Path, status: os.stat_result) -> None:
    """Record a download that hostctl is beginning, so that it can be pruned if it is never finished."""
    write_record(paths, _record_name(partial), FetchedBlob(str(partial), 0, 0, links=(), inode=status.st_ino))


def record_link(paths: Paths, blob: Path, link: Path) -> None:
    """Record that hostctl is about to link to a blob, if that is one of its own."""
    record = read_record(paths, _record_name(blob), FetchedBlob)
    if record and record.links is not None and str(link) not in record.links:
        write_record(paths, _record_name(blob), replace(record, links=(*record.links, str(link))))


def forget_fetched(paths: Paths, blob: Path) -> None:
    remove_record(paths, _record_name(blob))


def fetched_blobs(paths: Paths) -> list[FetchedBlob]:
    """Return the blobs that hostctl downloaded, and that nobody has since removed, replaced or written to."""
    records = (read_record(paths, name, FetchedBlob) for name in record_names(paths, _FOLDER))
    return [record for record in records if record and _is_unchanged(record)]


def _record_name(blob: Path) -> str:
    return f"{_FOLDER}/{hashlib.sha256(bytes(blob)).hexdigest()[:32]}"


def _is_unchanged(blob: FetchedBlob) -> bool:
    try:
        return blob.describes(Path(blob.path).lstat())
    except OSError:
        return False
