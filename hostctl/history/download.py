"""Asking hosts for their new events and their hardware. Nothing here writes a file."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hostctl.agent.messages.collect import CollectReply, CollectRequest, LogCursor
from hostctl.agent.messages.events import StoredEvent
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host

AskHost = Callable[[Host, CollectRequest], CollectReply]
"""Makes the COLLECT call on a host, or raises HostctlError. A long log takes several calls."""


@dataclass
class HostDownload:
    """What one host sent. One that failed on the way has an `error`, and keeps the pieces that came before it."""

    host: Host
    pieces: list[CollectReply] = field(default_factory=list)
    error: Exception | None = None

    def events(self) -> Iterator[StoredEvent]:
        """Yield the events as the record stores them, each with the id of the one that it follows."""
        for piece in self.pieces:
            follows = piece.follows
            for line in piece.lines:
                # The host may have had another name, or none, when it wrote the event.
                document = json.loads(line) | {"host": self.host.name, "follows": follows}
                follows = document["id"]
                yield document


def download_all(hosts: Sequence[Host], cursors: Mapping[str, LogCursor | None], ask: AskHost) -> list[HostDownload]:
    """Ask all hosts at once for what follows their cursors. A single host is asked in the calling thread."""
    downloads = [HostDownload(host) for host in hosts]
    if len(downloads) == 1:
        _download(downloads[0], cursors[hosts[0].name], ask)
    else:
        # They are daemons, so that Ctrl-C does not wait for a host that hangs.
        threads = [
            threading.Thread(target=_download, args=(download, cursors[download.host.name], ask), daemon=True)
            for download in downloads
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    for download in downloads:
        if download.error and not isinstance(download.error, HostctlError):
            raise download.error
    return downloads


def _download(download: HostDownload, cursor: LogCursor | None, ask: AskHost) -> None:
    try:
        while True:
            piece = ask(download.host, _request(download.host, cursor))
            download.pieces.append(piece)
            if piece.is_last:
                return
            cursor = piece.cursor
    except Exception as error:
        download.error = error


def _request(host: Host, cursor: LogCursor | None) -> CollectRequest:
    models = [service.model.path for service in host.services.values() if service.model]
    paths = {path for path in (*host.settings.mounts, host.settings.hf_home, *models) if path}
    gpus = tuple(gpu.spec() for gpu in host.gpus.values())
    return CollectRequest(after=cursor, gpus=gpus, paths=tuple(sorted(paths)))
