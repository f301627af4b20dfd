"""What a running change and its controller tell each other: progress one way, and the decision the other.

It is all in /run, so that a full disk cannot stop it.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import Barrier, Decision
from hostctl.agent.messages.codec import StrEnum, decode, encode
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.outcome import ChangeResult
from hostctl.agent.services.drain import Traffic, describe_cuts
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.system.files import make_folder, read_text

_KEPT_FOR_S = 7 * 24 * 3600


class Stage(StrEnum):
    DRAIN = "drain"
    STOP = "stop"
    START = "start"
    PROVED = "proved"
    AWAIT_DECISION = "await-decision"
    COMMIT = "commit"
    SETTLE = "settle"
    # These are the stages of a rollback.
    UNDO = "undo"
    RESTORE = "restore"
    RESTORED = "restored"


@frozen(kw_only=True)
class LogEntry:
    at: float = 0
    text: str | None = None
    stage: Stage | None = None
    warnings: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()
    requests_cut: dict[str, int] = field(default_factory=dict)
    """By service."""
    waits_at: Barrier | None = None
    result: ChangeResult | None = None


class Cancelled(Exception):
    """The controller has decided to roll back. It is no AgentError, so it is never taken for a service's fault."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.headline)
        self.failure = failure


class ChangeLog:
    def __init__(self, context: Context, change_id: str) -> None:
        if not change_id.isalnum():
            raise AgentError(f"{change_id!r} is no id of a change")
        self._context = context
        self._id = change_id

    def say(self, text: str) -> None:
        self.add(LogEntry(text=text))

    def enter(self, stage: Stage, text: str | None = None) -> None:
        self.add(LogEntry(stage=stage, text=text))

    def warn(self, warnings: Iterable[str]) -> None:
        self.add(LogEntry(warnings=tuple(warnings)))

    def record_cuts(self, cuts: dict[str, Traffic]) -> None:
        if cuts:
            counts = {name: traffic.count for name, traffic in cuts.items()}
            self.add(LogEntry(warnings=tuple(describe_cuts(cuts)), requests_cut=counts))

    def add(self, entry: LogEntry) -> None:
        make_folder(self._context.paths.change_logs)
        line = json.dumps(encode(replace(entry, at=self._context.clock.time())))
        with self.file("jsonl").open("a") as log:
            log.write(f"{line}\n")

    def entries(self) -> list[LogEntry]:
        # What follows the last newline is still being written.
        whole_lines = (read_text(self.file("jsonl")) or "").split("\n")[:-1]
        return [decode(LogEntry, json.loads(line)) for line in whole_lines]

    def failures(self) -> tuple[Failure, ...]:
        """Return why the change is being rolled back, if it is."""
        return next((entry.failures for entry in self.entries() if entry.failures), ())

    def requests_cut(self) -> dict[str, int]:
        return {name: count for entry in self.entries() for name, count in entry.requests_cut.items()}

    def result(self) -> ChangeResult | None:
        return next((entry.result for entry in self.entries() if entry.result), None)

    def decide(self, decision: Decision) -> None:
        """Store the decision, unless there is one. Linking fails where a file exists, so the first one stands."""
        draft = self.file(f"decision.{os.getpid()}")
        write_document(draft, decision)
        with suppress(FileExistsError):
            os.link(draft, self.file("decision"))
        draft.unlink()

    def may_commit(self) -> bool:
        """Whether the controller has said to commit. Raises Cancelled if it has said not to."""
        decision = read_document(self.file("decision"), Decision)
        if decision and decision.cancel:
            raise Cancelled(decision.cancel)
        return decision is not None

    def raise_if_cancelled(self) -> None:
        self.may_commit()

    def file(self, suffix: str) -> Path:
        return self._context.paths.change_logs / f"{self._id}.{suffix}"


def prune_change_logs(context: Context) -> None:
    for file in context.paths.change_logs.glob("*"):
        with suppress(FileNotFoundError):  # It may be a draft that was renamed just now.
            if context.clock.time() - file.stat().st_mtime > _KEPT_FOR_S:
                file.unlink()
