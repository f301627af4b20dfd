"""The two ways in which a change ends, and the recovery that picks one after a kill or a boot."""

from hostctl.agent.errors import AgentError
from hostctl.agent.protocol import Json
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.services.lifecycle import start_and_prove, stop_and_release
from hostctl.agent.state.store import ENABLED, JOURNAL, is_own, read_committed, read_document, unit_name
from hostctl.agent.system import systemd
from hostctl.agent.system.files import remove
from hostctl.agent.transaction.barriers import UNDONE, pass_gate
from hostctl.agent.transaction.install_units import prune, settle
from hostctl.agent.transaction.journal import (
    AWAIT,
    DONE,
    FAILED,
    ROLLED_BACK,
    STARTING,
    STOPPING,
    Progress,
    old_record,
    steps_of,
)
from hostctl.agent.transaction.report import RESERVE, report

_RECHECK_TIMEOUT_S = 30


def recover_command(arguments: list[str]) -> int:
    # A host that is shutting down starts nothing, so its next boot does the recovery.
    if JOURNAL.exists() and systemd.systemctl("is-system-running", check=False).stdout.strip() != "stopping":
        recover(at_boot="boot" in arguments)
    return 0


def recover(*, at_boot: bool = False) -> None:
    if not (change := read_document(JOURNAL)):
        return
    if read_committed()["change"] == change["id"]:
        complete(change, at_boot=at_boot)
    elif at_boot:
        # The candidates went with /run, and the units that are still enabled start as soon as this has ended.
        remove(RESERVE)
        settle(change["steps"], read_committed()["services"], committed=False)
        _end(change, ROLLED_BACK, "the host rebooted or lost power before the commit, and booted what was last proved")
    else:
        earlier = Progress(change["id"]).latest("error")
        roll_back(change, earlier or "the change was killed, or hung, before its commit")


def complete(change: Json, *, at_boot: bool = False) -> None:
    """All that follows the commit."""
    progress, records = Progress(change["id"]), read_committed()["services"]
    progress.add(stage="settle")
    if at_boot:
        _queue("stop", [step for step in steps_of(change, *STOPPING) if step["kind"] not in STARTING])
    faults = settle(change["steps"], records, committed=True)
    if at_boot:
        _queue("start", steps_of(change, *STARTING))
    else:
        progress.add(warnings=recheck_bystanders(records, {step["name"] for step in steps_of(change, *STARTING)}))
    _end(change, DONE, "\n".join(faults) or None)


def roll_back(change: Json, error: str) -> None:
    progress, steps = Progress(change["id"]), [step for step in change["steps"] if step["kind"] != AWAIT]
    progress.say(f"rolling back: {error.splitlines()[0].removesuffix(' Its last lines:')}", stage="undo", error=error)
    remove(RESERVE)
    units = systemd.show([unit_name(step["name"]) for step in steps], ["ActiveState", "Job", "InvocationID"])
    touched = [s for s in steps if s["kind"] in STARTING + STOPPING and not _untouched(s, units[unit_name(s["name"])])]
    returning = [old_record(step) for step in touched if step["was"]["up"] or _was_loading(step)]
    try:
        loaded = [step for step in touched if _needs_a_stop(units[unit_name(step["name"])])]
        progress.add(warnings=stop_and_release([step["manifest"] for step in loaded], progress.say))
        settle(change["steps"], read_committed()["services"], committed=False)
        if returning:
            pass_gate(change, UNDONE)
            progress.say(f"starting {', '.join(record['name'] for record in returning)} again", stage="restore")
            start_and_prove(returning, progress.say)
        progress.add(stage="restored")
    except (AgentError, OSError) as second:
        names = ", ".join(record["name"] for record in returning) or "the host"
        _end(change, FAILED, f"{error}\nTHE ROLLBACK FAILED TOO, so {names} may be DOWN and needs you now:\n{second}")
    else:
        _end(change, ROLLED_BACK, error)


def _untouched(step: Json, unit: dict[str, str]) -> bool:
    same = step["was"]["running"] and unit["InvocationID"] == step["was"]["InvocationID"]
    return (
        bool(same)
        and unit["ActiveState"] in ("active", "activating")
        and (unit["ActiveState"] != "active" or not unit["Job"])
    )


def _needs_a_stop(unit: dict[str, str]) -> bool:
    """A start that waits for another unit leaves its own inactive."""
    return systemd.is_running(unit) or unit["ActiveState"] == "failed"


def _was_loading(step: Json) -> bool:
    return bool(step["was"]["running"] and step["actual"] == "starting")


def _queue(verb: str, steps: list[Json]) -> None:
    """Without waiting, since these units are ordered after the recovery."""
    if steps:
        systemd.systemctl(verb, "--no-block", "--", *(unit_name(step["name"]) for step in steps), check=False)


def recheck_bystanders(records: dict[str, Json], started: set[str]) -> list[str]:
    """A daemon-reload can take the GPU from a running container, which only a completion shows."""
    others = [r for r in records.values() if r["state"] == ENABLED and r["name"] not in started and r["gpus"]]
    others = [record for record in others if record.get("container") or not is_own(record)]
    units = systemd.show([unit_name(record["name"]) for record in others], ["ActiveState"])
    warnings = []
    for record in (record for record in others if units[unit_name(record["name"])]["ActiveState"] == "active"):
        endpoint = Endpoint(record)
        reply = endpoint.completion_fault(_RECHECK_TIMEOUT_S) if record.get("container") else None
        if fault := reply.describe() if reply else endpoint.health_fault(_RECHECK_TIMEOUT_S):
            warnings.append(
                f"{record['name']} fails after systemd's reload ({fault}). Run `hostctl restart {record['name']}`"
            )
    return warnings


def _end(change: Json, outcome: str, error: str | None) -> None:
    report(change, outcome, error, before_telling=lambda: _tidy(change))


def _tidy(change: Json) -> None:
    prune(read_committed()["services"], change["helper"])
    remove(JOURNAL)
