"""How far each host's log has been collected, so that the host need send only what is new.

A cursor is kept in the controller's cache, and holds only while the record still begins with the bytes that it had
then. So a wiki that was reset, replaced or mended by hand gets the whole log again. Losing a cursor costs only time.
"""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Literal

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.collect import LogCursor
from hostctl.folders import cache_folder


@frozen
class SavedCursor:
    version: Literal[1]
    cursor: LogCursor
    record_size: int
    record_digest: str


def load_cursor(record: Path) -> LogCursor | None:
    """Return the last event of the host's log up to which this record is known to be complete."""
    try:
        saved = decode(SavedCursor, json.loads(_cursor_path(record).read_bytes()))
        with record.open("rb") as file:
            beginning = file.read(saved.record_size)
    except (OSError, ValueError):
        return None
    return saved.cursor if _digest(beginning) == saved.record_digest else None


def save_cursor(record: Path, cursor: LogCursor) -> None:
    """Remember that this record now has every event of the host's log up to the cursor."""
    with suppress(OSError):
        data = record.read_bytes()
        path = _cursor_path(record)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_text(json.dumps(encode(SavedCursor(1, cursor, len(data), _digest(data)))))


def _cursor_path(record: Path) -> Path:
    return cache_folder() / f"cursor-{_digest(bytes(record))[:16]}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
