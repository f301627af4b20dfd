"""Reading what a host stored in format 1. Each function takes an old document and returns today's."""

from hostctl.agent.messages.codec import Json
from hostctl.agent.messages.service import Ownership

_RENAMED_IN_A_RECORD = {
    "memory": "declared_mib",
    "memory_mib": "measured_mib",
    "after": "loads_after",
    "build_query": "version_query",
    "helper": "agent_paths",
    "adopted": "adopted_digest",
}


def migrate_committed(document: Json) -> Json:
    services = {name: _migrate_record(record) for name, record in document["services"].items()}
    return {**document, "number": document["generation"], "services": services}


def migrate_journal_header(document: Json) -> Json:
    return {**document, "agent": document["helper"]}


def migrate_last_change(document: Json) -> Json:
    """Format 1 kept a failure only as text: its first line becomes the summary, and the rest its log."""
    failures = []
    if document["error"]:
        summary, *rest = document["error"].splitlines()
        log_tail = [line.removeprefix("  | ") for line in rest]
        failures.append({"summary": summary.removesuffix(" Its last lines:"), "log_tail": log_tail})
    return {**document, "failures": failures}


def _migrate_record(old: Json) -> Json:
    record = {_RENAMED_IN_A_RECORD.get(key, key): value for key, value in old.items()}
    record["launch"] = old["settings"] or None
    record["unit_text"] = old.get("guard") or old["unit"]
    if not old["managed"]:
        record["ownership"] = Ownership.HAND_WRITTEN
    elif old.get("adopted"):
        record["ownership"] = Ownership.ADOPTED
    else:
        record["ownership"] = Ownership.MANAGED
    if former := old.get("former"):
        record["hand_over"] = {**former, "agent_paths": former["helper"]}
    return record
