"""What the pages were last written from, so that a deploy can tell without reading them that they are up to date."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from hostctl import __version__
from hostctl.folders import cache_folder
from hostctl.inventory.model.fleet import Fleet


def compute_stamp(fleet: Fleet, wiki: Path) -> str:
    """Return a hash of all that the pages are made from."""
    hosts = [
        (host.name, host.connection.address, host.settings, host.gpus, host.services) for host in fleet.hosts.values()
    ]
    record = []
    with suppress(OSError):
        record = sorted(
            (file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in os.scandir(wiki / "history")
        )
    return hashlib.sha256(ascii((__version__, wiki.is_dir(), hosts, record)).encode()).hexdigest()


def _path(wiki: Path) -> Path:
    return cache_folder() / f"wiki-{hashlib.sha256(bytes(wiki)).hexdigest()[:16]}"


def remember(wiki: Path, stamp: str) -> None:
    with suppress(OSError):  # Without it, a deploy only takes longer.
        _path(wiki).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _path(wiki).write_text(stamp)


def is_current(fleet: Fleet, wiki: Path) -> bool:
    try:
        return _path(wiki).read_bytes() == compute_stamp(fleet, wiki).encode()
    except OSError:
        return False
