"""One change at a time on a host. A change that outlives its caller holds the lock through its journal."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager

from hostctl.agent.errors import Refused
from hostctl.agent.protocol import Json
from hostctl.agent.state.events import now
from hostctl.agent.state.store import CHANGE_UNIT, JOURNAL, LAST_CHANGE, RECOVERY_UNIT, RUN, read_document
from hostctl.agent.system import systemd
from hostctl.agent.system.files import make_folder

LOCK = RUN / "lock"
_CHANGE_FACTS = ("id", "action", "by", "time", "outcome", "error", "states")


@contextmanager
def host_lock(action: str, by: str) -> Iterator[None]:
    make_folder(RUN)
    with LOCK.open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _busy(json.loads(LOCK.read_text() or "{}")) from None
        lock.truncate(0)
        print(json.dumps({"action": action, "by": by, "time": now()}), file=lock, flush=True)
        if journal := read_document(JOURNAL):
            if change_is_running():
                raise _busy(journal)
            from hostctl.agent.transaction.recover import recover

            recover()
        yield


def change_is_running() -> bool:
    units = systemd.show([CHANGE_UNIT, RECOVERY_UNIT], ["ActiveState", "Job"])
    return any(map(systemd.is_running, units.values()))


def recent_changes() -> Json:
    """`under_way` is the change that has not ended, and `last_change` the last that did."""
    documents = {"under_way": read_document(JOURNAL), "last_change": read_document(LAST_CHANGE)}
    changes = {name: change and {key: change.get(key) for key in _CHANGE_FACTS} for name, change in documents.items()}
    if changes["under_way"]:
        changes["under_way"]["cut_off"] = not change_is_running() and JOURNAL.exists()
    return changes


def describe_change(change: Json) -> str:
    return f"{change['action']} by {change['by']} at {change['time']}"


def _busy(holder: Json) -> Refused:
    what = describe_change(holder) if holder else "another change"
    return Refused(f"busy with {what}. Try again when that has ended; `hostctl status` shows it.")
