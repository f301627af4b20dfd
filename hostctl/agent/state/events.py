"""The host's own history, which it keeps for the wiki to collect."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.messages.events import Event, encode_event
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import make_folder

_TAIL_BYTES = 1 << 18


def new_event(context: Context, *, action: str, by: str, outcome: str) -> Event:
    """Return an event of this host and this moment. `_replace` adds the rest."""
    return Event(os.urandom(16).hex(), context.clock.timestamp(), os.uname().nodename, action, outcome, by=by)


def append_events(paths: Paths, events: Iterable[Event]) -> None:
    make_folder(paths.state)
    with paths.events.open("a+b") as stream:
        os.fchmod(stream.fileno(), 0o644)
        size = stream.tell()
        if size and os.pread(stream.fileno(), 1, size - 1) != b"\n":
            stream.write(b"\n")  # A power cut tore the last line.
        stream.write("".join(f"{json.dumps(encode_event(event))}\n" for event in events).encode())
        stream.flush()
        os.fsync(stream.fileno())


def last_event_id(paths: Paths) -> str | None:
    with suppress(OSError), paths.events.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - _TAIL_BYTES))
        for line in reversed(stream.read().splitlines()):
            with suppress(ValueError, KeyError, TypeError):
                return str(json.loads(line)["id"])
    return None
