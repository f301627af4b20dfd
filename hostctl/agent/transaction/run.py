"""The change itself, in a transient unit that outlives SSH. Wherever it is cut off, `ending.recover` takes over."""

import time
from collections.abc import Callable
from contextlib import suppress

from hostctl.agent.errors import AgentError
from hostctl.agent.protocol import Json
from hostctl.agent.services.drain import drain
from hostctl.agent.services.lifecycle import start_and_prove, stop_and_release, watch_over
from hostctl.agent.services.readiness import held_memory
from hostctl.agent.state.start_status import last_start
from hostctl.agent.state.store import COMMITTED, JOURNAL, TRIAL, read_committed, read_document, write_document
from hostctl.agent.system.files import remove
from hostctl.agent.transaction.barriers import DRAINED, STOPPED, pass_gate
from hostctl.agent.transaction.install_units import archive, stage
from hostctl.agent.transaction.journal import (
    AWAIT,
    RESTART,
    RETIRE,
    START,
    STARTING,
    STOPPING,
    CalledOff,
    Progress,
    old_record,
    steps_of,
)
from hostctl.agent.transaction.recover import complete, roll_back
from hostctl.agent.transaction.report import RESERVE

_POLL_S = 0.05


def change_command(_arguments: list[str]) -> int:
    change = read_document(JOURNAL)
    assert change is not None
    progress = Progress(change["id"])
    try:
        records = _try(change, progress)
        _commit(change, records, progress)
    except (AgentError, OSError, CalledOff) as error:
        # The rename may have happened even though syncing it failed.
        if read_committed()["change"] != change["id"]:
            roll_back(change, str(error))
            return 0
    complete(change)
    return 0


def _try(change: Json, progress: Progress) -> dict[str, Json]:
    """Returns the records to commit."""

    def interrupt() -> None:
        progress.check_decision()

    changed = read_committed()["services"] | {step["name"]: step["record"] for step in change["steps"]}
    records = {name: record for name, record in changed.items() if record}
    stopping = [step for step in steps_of(change, *STOPPING) if step["was"]["running"]]
    leaving = [old_record(step) for step in stopping]
    # A unit is stopped by the definition that started it, so one that restarts is staged only after its stop.
    late = [step for step in stopping if step["kind"] == RESTART and step["record"]["managed"]]
    hand_written = [step for step in change["steps"] if step["record"] and "guard" in step["record"]]
    progress.add(stage="stage")
    stage([step for step in steps_of(change, START, RESTART) + hand_written if step not in late])

    progress.add(stage="drain")
    warnings = drain(leaving, progress.say, interrupt)
    pass_gate(change, DRAINED, interrupt)
    interrupt()
    write_document(TRIAL, {"services": records})
    names = ", ".join(record["name"] for record in leaving)
    warnings += stop_and_release(leaving, progress.say, lambda: progress.say(f"stopping {names}", stage="stop"))
    progress.add(warnings=warnings)
    stage(late)
    pass_gate(change, STOPPED, interrupt)

    since = time.time()
    if starting := [step["record"] for step in steps_of(change, *STARTING)]:
        verb = "waiting for" if len(steps_of(change, AWAIT)) == len(starting) else "starting"
        progress.say(f"{verb} {', '.join(record['name'] for record in starting)}", stage="start")
        start_and_prove(starting, progress.say, interrupt)
    progress.add(stage="proved")
    for record in starting:
        record["memory_mib"] = last_start(record["name"]).get("memory_mib")
    if change["trial_s"]:
        workers = [record for record in starting if (record.get("pipeline") or {}).get("rank")]
        _await_commit(change["trial_s"], progress, watch_over(workers, since))
        for record in workers:
            with suppress(AgentError):  # It had barely begun to load when it was taken as started.
                record["memory_mib"] = held_memory(record)
    interrupt()
    return records


def _await_commit(timeout: float, progress: Progress, check: Callable[[], None]) -> None:
    progress.say("on trial until the other hosts are proved", on_trial=True)
    deadline = time.monotonic() + timeout
    while not progress.check_decision():
        check()
        if time.monotonic() > deadline:
            raise AgentError(f"the controller did not commit it within {timeout:g} s")
        time.sleep(_POLL_S)


def _commit(change: Json, records: dict[str, Json], progress: Progress) -> None:
    progress.add(stage="commit")
    remove(RESERVE)
    archive(change)
    retired = {*read_committed()["retired"], *(step["name"] for step in steps_of(change, RETIRE))} - records.keys()
    commit = {"generation": change["generation"] + 1, "change": change["id"]}
    write_document(COMMITTED, {**commit, "services": records, "retired": sorted(retired)})
