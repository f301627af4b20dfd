"""A change's outcome: one event for each service, and a result for whoever is waiting."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress

from hostctl.agent.protocol import Json
from hostctl.agent.redact import by_look
from hostctl.agent.state.events import append_events, new_event
from hostctl.agent.state.secrets import masked, stored_values
from hostctl.agent.state.store import LAST_CHANGE, STATE, read_committed, read_document, unit_name, write_document
from hostctl.agent.system import systemd
from hostctl.agent.transaction.install_units import archive_of
from hostctl.agent.transaction.journal import DONE, REFUSED, RETIRE, STARTING, STOPPING, Progress

RESERVE = STATE / "reserve"


def report(change: Json, outcome: str, error: str | None, before_telling: Callable[[], None] = lambda: None) -> Json:
    progress = Progress(change["id"])
    entries = progress.entries()
    stages = {entry["stage"]: entry["at"] for entry in entries if "stage" in entry}
    ended = stages.get("restored") or (stages.get("proved") if outcome == DONE else None)
    serves_again = "restore" in stages or (outcome == DONE and "start" in stages)
    result = {
        **{key: change[key] for key in ("id", "action", "by", "time")},
        "outcome": outcome,
        "error": error and masked(error, stored_values()),
        "warnings": [*change.get("warnings", ()), *(text for entry in entries for text in entry.get("warnings", ()))],
        "duration_s": round(time.time() - change["began"], 2),
        "downtime_s": round(ended - stages["stop"], 2) if ended and serves_again and "stop" in stages else None,
        "states": {step["name"]: [step["old_state"], step["manifest"]["state"]] for step in change["steps"]},
    }
    events = _events(change, result)
    try:
        # A recovery that was itself cut off comes here twice.
        if (read_document(LAST_CHANGE) or {}).get("id") != change["id"]:
            append_events(events)
            if outcome != REFUSED:
                write_document(LAST_CHANGE, result)
    except OSError:
        result["unrecorded"] = events  # The disk is full, so the controller keeps them.
    before_telling()
    with suppress(OSError):
        progress.add(result=result)
    return result


def _events(change: Json, result: Json) -> list[Json]:
    units = systemd.show([unit_name(step["name"]) for step in change["steps"]], ["ActiveState", "Job"])
    records, events = read_committed()["services"], []
    for step in change["steps"]:
        name, done = step["name"], result["outcome"] == DONE
        facts = {key: result[key] for key in ("action", "by", "outcome", "error", "duration_s")}
        facts |= {"id": hashlib.sha256(f"{change['id']}/{name}".encode()).hexdigest()[:32], "change": change["id"]}
        facts |= {"step": step["kind"], "changes": step["changes"] or None, "reason": change["reason"], **step["facts"]}
        facts |= {"gpus": [gpu["name"] for gpu in step["manifest"]["gpus"]], "revision": step["manifest"]["revision"]}
        facts["running"] = systemd.is_running(units[unit_name(name)])
        if step["kind"] in STARTING + STOPPING:
            facts["downtime_s"] = result["downtime_s"]
        if done and step["kind"] in STARTING:
            facts["memory_mib"] = records[name].get("memory_mib")
        if done and step["kind"] == RETIRE:
            files = sorted(path for path in archive_of(change, step).rglob("*") if path.is_file())
            text = "\n".join(file.read_text(errors="replace") for file in files)
            # Anyone on the host may read the events, and a hand-written unit's key is not among those stored.
            facts["unit"] = by_look(masked(text, stored_values())) or None
        events.append(new_event(service=name, **facts))
    return events
