"""What the controller can ask: rehearse a change, begin it, decide it, and wait for it."""

import os
import pwd
import shutil
import sys
import time
from pathlib import Path

from hostctl.agent.errors import AgentError, Refused, Unknown
from hostctl.agent.protocol import Json, report_progress
from hostctl.agent.services.engine_version import builds_of
from hostctl.agent.services.preflight import check_updates, preflight
from hostctl.agent.state import install
from hostctl.agent.state.events import now
from hostctl.agent.state.lock import change_is_running, host_lock
from hostctl.agent.state.secrets import prune_secrets, write_secrets
from hostctl.agent.state.store import (
    CHANGE_UNIT,
    JOURNAL,
    LAST_CHANGE,
    RECOVERY_UNIT,
    SERVICE_USER,
    STATE,
    is_own,
    read_committed,
    read_document,
    unit_name,
    write_document,
)
from hostctl.agent.state.unit_files import LASTING, marked
from hostctl.agent.system import systemd
from hostctl.agent.system.files import make_folder, remove, text_of, write_atomically
from hostctl.agent.system.programs import run_program
from hostctl.agent.transaction.barriers import GATES, attend, closed_gate
from hostctl.agent.transaction.journal import (
    REFUSED,
    RESTART,
    START,
    STARTING,
    STOPPING,
    UPDATE,
    CalledOff,
    Progress,
    old_record,
    steps_of,
)
from hostctl.agent.transaction.report import RESERVE, report

_RESERVE_BYTES = 2 << 20
_LEAST_FREE_BYTES = 16 << 20
# Beyond the services' own time-outs: for stopping them, and for their memory to come back.
_SPARE_S = 900
_POLL_S = 0.05
_RECOVERY = """\
[Unit]
Description=hostctl: finish or undo a change that a boot cut off
DefaultDependencies=no
After=basic.target
RequiresMountsFor={state}
ConditionPathExists={journal}

[Service]
Type=oneshot
ExecStart={python} -I {helper} recover boot

[Install]
WantedBy=multi-user.target
"""


def begin_command(request: Json) -> Json:
    """Returns at once: with a result if the change was refused, and otherwise with none. `rehearse` only checks."""
    change, progress = {**request["change"], "time": now(), "began": time.time()}, Progress(request["change"]["id"])
    unfinished = JOURNAL.exists()
    try:
        with host_lock(change["action"], change["by"]):
            if unfinished:
                raise Refused("the plan has gone stale: an earlier change has only now ended. Run the command again.")
            _check(change, progress)
            if request.get("rehearse"):
                starting = [step["record"] for step in steps_of(change, START, RESTART)]
                return {"outcome": None, "builds": builds_of(starting, progress.say)}
            _launch(change, request["secrets"])
    except (AgentError, CalledOff) as refusal:
        return report(change, REFUSED, str(refusal))
    return {"outcome": None}


def _check(change: Json, progress: Progress) -> None:
    progress.check_decision()
    if read_committed()["generation"] != change["generation"]:
        raise Refused("the plan has gone stale: another change was made on this host since. Run the command again.")
    for folder in (STATE, LASTING, Path("/etc")):
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        if shutil.disk_usage(existing).free < _LEAST_FREE_BYTES or not os.access(existing, os.W_OK):
            raise Refused(f"the disk that holds {folder} is full or read-only. Make room, and try again.")
    units = systemd.show([unit_name(step["name"]) for step in change["steps"]], ["ActiveState", "Job", "InvocationID"])
    for step in change["steps"]:
        unit = units[unit_name(step["name"])]
        step["was"] = {"running": systemd.is_running(unit), "up": unit["ActiveState"] == "active", **unit}
        # Starting it would do nothing, and its new settings would pass for proved.
        if step["kind"] == START and step["was"]["running"]:
            raise Refused(f"the plan has gone stale: {step['name']} has been started since. Run the command again.")
    check_updates((step["old"] or {}, step["record"]) for step in steps_of(change, UPDATE) if step["was"]["up"])
    if any(is_own(step["record"]) and step["record"]["user"] == SERVICE_USER for step in change["steps"]):
        _create_user()
    if starting := [step["record"] for step in steps_of(change, START, RESTART)]:
        progress.say("checking, before anything stops")
        leaving = [old_record(step) for step in steps_of(change, *STOPPING) if step["was"]["running"]]
        change["warnings"] = preflight(starting, leaving, change["enabled"])


def _create_user() -> None:
    try:
        pwd.getpwnam(SERVICE_USER)
    except KeyError:
        home = ["--home-dir", str(STATE / "home"), "--no-create-home"]
        run_program(["useradd", "--system", "--user-group", *home, "--shell", "/usr/sbin/nologin", SERVICE_USER])


def _launch(change: Json, secrets: dict[str, Json]) -> None:
    """From here on the host needs no controller."""
    try:
        change["helper"] = str(install.install())
        _install_recovery(change["helper"])
        for step in change["steps"]:
            if step["new_secrets"]:
                write_secrets(step["manifest"]["secrets"], secrets[step["name"]])
        # Given up at the end, so that the outcome can be written even if the disk has filled meanwhile.
        make_folder(STATE)
        RESERVE.write_bytes(os.urandom(_RESERVE_BYTES))
        write_document(JOURNAL, change)
        # Plain words only: a reload mangles a transient unit's quoting.
        program = [sys.executable, "-I", change["helper"]]
        properties = [f"ExecStopPost={' '.join(program)} recover", "TimeoutStopSec=infinity", "OOMScoreAdjust=-900"]
        properties.append(f"RuntimeMaxSec={longest_s(change)}")
        options = ["--quiet", "--collect", f"--unit={CHANGE_UNIT}", f"--description=hostctl {change['action']}"]
        _await_previous_unit()
        run_program(["systemd-run", *options, *(f"--property={each}" for each in properties), *program, "change"])
    except (OSError, AgentError) as error:
        remove(JOURNAL)
        remove(RESERVE)
        prune_secrets(read_committed()["services"].values())
        raise Refused(f"the change could not be begun: {error}") from None


def _await_previous_unit() -> None:
    """It lingers for a moment after its change has ended."""
    deadline = time.monotonic() + 30
    while change_is_running() and time.monotonic() < deadline:
        time.sleep(_POLL_S)


def longest_s(change: Json) -> int:
    """After this, systemd takes the change to be hung, and its recovery runs."""
    starts = [step["record"] for step in steps_of(change, *STARTING)]
    stops = [old_record(step) for step in steps_of(change, *STOPPING)]
    loading = sum(record["start_timeout"] for record in starts + stops) + 2 * change["trial_s"]
    return int(loading + sum(record["drain_timeout"] for record in stops) + _SPARE_S)


def _install_recovery(helper_path: str) -> None:
    text = marked(_RECOVERY.format(state=STATE, journal=JOURNAL, python=sys.executable, helper=helper_path))
    if text_of(LASTING / RECOVERY_UNIT) != text:
        write_atomically(LASTING / RECOVERY_UNIT, text)
        systemd.systemctl("enable", "--no-reload", RECOVERY_UNIT)


def decide_command(request: Json) -> Json:
    """`decision` is commit or roll-back. A change that has not begun yet never will."""
    progress = Progress(request["id"])
    progress.decide(request["decision"], request.get("why", ""))
    attend(progress, request.get("opened", GATES))
    return {}


def await_command(request: Json) -> Json:
    """The change's result, with its progress sent on the way.

    With `until_proved` it also ends once the change waits for a decision, and with `timeout_s` after that long.
    With `opened`, the gates that it may pass, it also ends at any other.
    With `eager` it waits for a change that has not begun; otherwise such a change has the outcome `never`.
    """
    progress, sent, began, checked = Progress(request["id"]), 0, time.monotonic(), 0.0
    if "opened" in request:
        attend(progress, request["opened"])
    while True:
        entries = progress.entries()
        texts = [entry["text"] for entry in entries if "text" in entry]
        if texts[sent:]:
            report_progress({"texts": texts[sent:]})
            sent = len(texts)
        if result := next((entry["result"] for entry in entries if "result" in entry), None):
            return {**result, "log": texts}
        if news := _awaited(request, progress):
            return news
        if time.monotonic() - began > request.get("timeout_s", float("inf")):
            return {"outcome": None}
        if time.monotonic() - checked > 2:
            checked = time.monotonic()
            if not report_progress({"texts": []}):
                raise Unknown("the controller has gone")
            if not request.get("eager") and (ended := _without_a_log(request["id"], progress)):
                return ended
        time.sleep(_POLL_S)


def _awaited(request: Json, progress: Progress) -> Json | None:
    if request.get("until_proved") and (error := progress.latest("error")):
        return {"outcome": "undoing", "error": error}  # Its old rank cannot be proved until the others are back.
    if "opened" in request and (gate := closed_gate(progress, request["opened"])):
        return {"outcome": None, "gate": gate}
    return {"outcome": "proved"} if request.get("until_proved") and progress.latest("on_trial") else None


def _without_a_log(change_id: str, progress: Progress) -> Json | None:
    """How a change ended that will write no result: before a boot, or before it began. None while it may yet."""
    journal = read_document(JOURNAL)
    if journal and journal["id"] == change_id and change_is_running():
        return None
    try:
        with host_lock("recovery", "hostctl"):  # Waits out a change that is being begun, and recovers a dead one.
            last = read_document(LAST_CHANGE)
    except Refused:
        return None
    if progress.latest("result"):
        return None
    return last if last and last["id"] == change_id else {"outcome": "never"}
