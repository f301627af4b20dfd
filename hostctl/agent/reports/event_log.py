"""Reading the host's events for a controller: only those after its cursor, and a bounded piece at a time."""

import json
from pathlib import Path
from typing import BinaryIO

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.collect import CollectReply, LogCursor
from hostctl.agent.messages.events import START_OF_LOG

PIECE_BYTES = 1 << 20


def read_piece(path: Path, after: LogCursor | None) -> CollectReply:
    """Return the next events after the cursor, or the first ones if this log is not the one that it points into."""
    try:
        with path.open("rb") as log:
            if after and not _seek_past(log, after):
                after = None
                log.seek(0)
            return _read_events(log, after)
    except FileNotFoundError:
        return CollectReply()
    except OSError as error:
        raise Unknown(f"{path} could not be read: {error.strerror}. If sudo needs a password, add -K.") from None


def _seek_past(log: BinaryIO, cursor: LogCursor) -> bool:
    """Move to the line after the cursor's, and return whether the cursor's event was there."""
    log.seek(cursor.offset)
    return _event_id(log.readline()) == cursor.event_id


def _read_events(log: BinaryIO, cursor: LogCursor | None) -> CollectReply:
    follows = cursor.event_id if cursor else START_OF_LOG
    lines: list[str] = []
    size = 0
    offset = log.tell()
    for line in log:
        if size >= PIECE_BYTES:
            return CollectReply(lines=tuple(lines), follows=follows, cursor=cursor, is_last=False)
        event_id = _event_id(line)
        if event_id is not None:
            lines.append(line.decode().strip())
            size += len(line)
            cursor = LogCursor(offset, event_id)
        offset += len(line)
    return CollectReply(lines=tuple(lines), follows=follows, cursor=cursor)


def _event_id(line: bytes) -> str | None:
    """Return None for a line that is no event, such as one that a power cut tore."""
    try:
        event_id = json.loads(line.decode())["id"]
    except (ValueError, KeyError, TypeError):
        return None
    return event_id if isinstance(event_id, str) else None
