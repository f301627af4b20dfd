"""The host's own record of what was tried on it, which it keeps for the wiki to collect."""

import json
import os
import time
from contextlib import suppress
from typing import Any

from hostctl.agent.protocol import Json
from hostctl.agent.state.store import STATE
from hostctl.agent.system.files import make_folder

EVENTS = STATE / "events.jsonl"
VERSION = 1
_TAIL_BYTES = 1 << 18


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def new_event(*, action: str, by: str, service: str | None, outcome: str, **fields: Any) -> Json:
    event = {"version": VERSION, "id": os.urandom(16).hex(), "time": now(), "host": os.uname().nodename}
    event |= {"service": service, "action": action, "by": by, "reason": None, "outcome": outcome}
    return event | {key: value for key, value in fields.items() if value is not None}


def record_event(*, action: str, by: str, service: str | None, outcome: str, **fields: Any) -> Json:
    event = new_event(action=action, by=by, service=service, outcome=outcome, **fields)
    append_events([event])
    return event


def append_events(events: list[Json]) -> None:
    make_folder(STATE)
    with EVENTS.open("a+b") as stream:
        os.fchmod(stream.fileno(), 0o644)
        torn = stream.tell() > 0 and os.pread(stream.fileno(), 1, stream.tell() - 1) != b"\n"
        stream.write(b"\n" * torn + b"".join(json.dumps(event).encode() + b"\n" for event in events))
        stream.flush()
        os.fsync(stream.fileno())


def last_event_id() -> str | None:
    with suppress(OSError), EVENTS.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
        for line in reversed(stream.read().splitlines()):
            with suppress(ValueError, KeyError, TypeError):
                return str(json.loads(line)["id"])
    return None
