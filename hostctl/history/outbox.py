"""Events that no host has, and that the wiki could not take. They wait on the controller until it can."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hostctl.agent.protocol import Json
from hostctl.folders import state_folder
from hostctl.history import record_files
from hostctl.history.problems import Problem
from hostctl.history.vault_files import replace_file


def _folder(wiki: Path) -> Path:
    return state_folder() / "outbox" / hashlib.sha256(bytes(wiki)).hexdigest()[:16]


def is_empty(wiki: Path) -> bool:
    return not any(_folder(wiki).glob("*.json"))


def deliver(wiki: Path, events: Sequence[Json]) -> list[Problem]:
    """Add to the record whatever has been waiting, and then these."""
    folder, problems = _folder(wiki), []
    for path in sorted(folder.glob("*.json")):
        event = json.loads(path.read_bytes())
        if not record_files.append(wiki, event["host"], [event])[1]:
            path.unlink(missing_ok=True)
    for event in events:
        for problem in record_files.append(wiki, event["host"], [event])[1]:
            replace_file(folder / f"{event['time']}-{event['id']}.json", None, json.dumps(event).encode())
            problems.append(replace(problem, message=f"{problem.message} Until then the event waits in {folder}."))
    return problems
