"""A change as the controller sent it, with how things stood before, and its progress since."""

import json
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hostctl.agent.errors import AgentError
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import RUN
from hostctl.agent.system.files import make_folder, text_of, write_atomically

START, RESTART, AWAIT, STOP, RETIRE, INSTALL, UPDATE = (
    "start",
    "restart",
    "await",
    "stop",
    "retire",
    "install",
    "update",
)
STARTING = (START, RESTART, AWAIT)
STOPPING = (RESTART, STOP, RETIRE)
DONE, REFUSED, ROLLED_BACK, FAILED = "done", "refused", "rolled-back", "failed"
COMMIT, ROLL_BACK = "commit", "roll-back"
_LOGS = RUN / "changes"


class CalledOff(Exception):
    """Not a AgentError, so that it is never taken for a fault of the service."""


def steps_of(change: Json, *kinds: str) -> list[Json]:
    return [step for step in change["steps"] if step["kind"] in kinds]


def old_record(step: Json) -> Json:
    """What the service ran as. A hand-written unit is known by what the inventory last said of it as such."""
    old: Json | None = step["old"]
    return old if old and (old["managed"] or step["manifest"]["managed"]) else {**step["manifest"], "managed": False}


@dataclass(frozen=True)
class Progress:
    """Kept in /run, so that a full disk cannot stop it."""

    change_id: str

    def say(self, text: str, **facts: Any) -> None:
        self.add(text=text, **facts)

    def add(self, **entry: Any) -> None:
        make_folder(_LOGS)
        with self.file("jsonl").open("a") as log:
            log.write(json.dumps({"at": time.time(), **entry}) + "\n")

    def entries(self) -> list[Json]:
        return [json.loads(line) for line in (text_of(self.file("jsonl")) or "").split("\n")[:-1]]

    def latest(self, key: str) -> Any:
        return next((entry[key] for entry in reversed(self.entries()) if key in entry), None)

    def decide(self, decision: str, why: str = "") -> None:
        """The first decision stands."""
        if not self.file("decision").exists():
            write_atomically(self.file("decision"), f"{decision} {why}")

    def check_decision(self) -> bool:
        """Whether the controller has said to commit. Raises CalledOff if it has said not to."""
        decision, _, why = (text_of(self.file("decision")) or "").partition(" ")
        if decision == ROLL_BACK:
            raise CalledOff(why)
        return decision == COMMIT

    def file(self, suffix: str) -> Path:
        if not self.change_id.isalnum():
            raise AgentError(f"{self.change_id!r} is no id of a change")
        return _LOGS / f"{self.change_id}.{suffix}"
