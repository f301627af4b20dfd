"""A file that root replaces while the gateway runs."""

import logging
from pathlib import Path
from typing import Generic

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.codec import Message
from hostctl.agent.state.documents import read_document


class WatchedFile(Generic[Message]):
    """Each read costs one `stat`, so every request can look, and a new key or route holds from the very next."""

    def __init__(self, path: Path, kind: type[Message]) -> None:
        self.modified = 0.0
        self._path = path
        self._kind = kind
        self._stamp: tuple[int, int] | None = None
        self._record: Message | None = None

    def read(self) -> Message | None:
        """Return the same object for as long as the file is the same. A damaged file counts as unchanged."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            self._stamp = None
            self._record = None
            return None
        stamp = (status.st_ino, status.st_mtime_ns)
        if stamp != self._stamp:
            self._stamp = stamp
            self.modified = status.st_mtime
            try:
                self._record = read_document(self._path, self._kind)
            except Unknown as error:
                logging.error("%s", error)
        return self._record
