"""The host's own history, which it keeps for the wiki to collect."""

import fcntl
import json
import os
from collections.abc import Iterable
from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.messages.events import Event, encode_event
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import make_folder, remove, write_atomically

_TAIL_BYTES = 1 << 18


def new_event(context: Context, *, action: str, by: str, outcome: str) -> Event:
    """Return an event of this host and this moment. `_replace` adds the rest."""
    return Event(os.urandom(16).hex(), context.clock.timestamp(), os.uname().nodename, action, outcome, by=by)


class ProvisionalEvents:
    """Events that join the history if this process ends before it withdraws them. Make them under the host's lock."""

    def __init__(self, paths: Paths, events: Iterable[Event]) -> None:
        settle_provisional_events(paths)
        self._path = paths.provisional_events
        write_atomically(self._path, _lines(events), 0o600)
        # The lock on the file ends with this process, which is how others tell that it has gone.
        self._stream = self._path.open()
        fcntl.flock(self._stream, fcntl.LOCK_EX)

    def withdraw(self) -> None:
        remove(self._path)
        self._stream.close()


def settle_provisional_events(paths: Paths) -> None:
    """Add the provisional events of a process that has gone to the history. Only root can."""
    with suppress(OSError), paths.provisional_events.open() as stream:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        was_withdrawn = os.fstat(stream.fileno()).st_nlink == 0
        if not was_withdrawn:
            _append(paths, stream.read())
            remove(paths.provisional_events)


def append_events(paths: Paths, events: Iterable[Event]) -> None:
    settle_provisional_events(paths)
    _append(paths, _lines(events))


def _lines(events: Iterable[Event]) -> str:
    return "".join(f"{json.dumps(encode_event(event))}\n" for event in events)


def _append(paths: Paths, lines: str) -> None:
    make_folder(paths.state)
    with paths.events.open("a+b") as stream:
        os.fchmod(stream.fileno(), 0o644)
        size = stream.tell()
        if size and os.pread(stream.fileno(), 1, size - 1) != b"\n":
            stream.write(b"\n")  # A power cut tore the last line.
        stream.write(lines.encode())
        stream.flush()
        os.fsync(stream.fileno())


def last_event_id(paths: Paths, *, but_for: tuple[str, ...] = ()) -> str | None:
    """Return the id of the newest event, leaving out those with these actions."""
    for line in newest_lines(paths):
        with suppress(ValueError, KeyError, TypeError):
            event = json.loads(line)
            if event["action"] not in but_for:
                return str(event["id"])
    return None


def newest_lines(paths: Paths) -> list[bytes]:
    """Return the last few hundred lines of the history, the newest first. Any of them may be torn."""
    with suppress(OSError), paths.events.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - _TAIL_BYTES))
        return stream.read().splitlines()[::-1]
    return []
