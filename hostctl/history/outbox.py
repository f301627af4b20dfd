"""Events that no host has, and that the wiki could not take. They wait on the controller until it can."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hostctl.agent.messages.events import StoredEvent
from hostctl.folders import state_folder
from hostctl.history import record_files
from hostctl.history.problems import WikiProblem
from hostctl.history.vault_files import replace_file


def _folder(wiki: Path) -> Path:
    return state_folder() / "outbox" / hashlib.sha256(bytes(wiki)).hexdigest()[:16]


def is_empty(wiki: Path) -> bool:
    return not any(_folder(wiki).glob("*.json"))


def deliver(wiki: Path, events: Sequence[StoredEvent]) -> list[WikiProblem]:
    """Add to the record whatever has been waiting, and then these events. Those that it cannot take wait."""
    folder = _folder(wiki)
    for path in sorted(folder.glob("*.json")):
        if not _append(wiki, json.loads(path.read_bytes())):
            path.unlink(missing_ok=True)
    problems = []
    for event in events:
        for problem in _append(wiki, event):
            replace_file(folder / f"{event['time']}-{event['id']}.json", None, json.dumps(event).encode())
            problems.append(replace(problem, message=f"{problem.message} Until then the event waits in {folder}."))
    return problems


def _append(wiki: Path, event: StoredEvent) -> list[WikiProblem]:
    _, problems = record_files.append(wiki, event["host"], [event])
    return problems
