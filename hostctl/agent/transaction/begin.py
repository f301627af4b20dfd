"""Beginning a change: every check that can refuse it, and then handing it to a unit of its own."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.handlers import handles
from hostctl.agent.messages.change import (
    BEGIN,
    REHEARSE,
    STARTING,
    STOPPING,
    BeginReply,
    BeginRequest,
    Change,
    StepKind,
)
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.gateway import GatewayChange, GatewayPayload
from hostctl.agent.messages.service import SERVICE_USER
from hostctl.agent.services.engine_version import ask_versions
from hostctl.agent.services.preflight import check_starts, check_updates
from hostctl.agent.state.changes import change_is_running
from hostctl.agent.state.disks import check_disks, keep_spare_room, room_for_root
from hostctl.agent.state.install import install_agent, link_agent
from hostctl.agent.state.monitor_units import install_monitor
from hostctl.agent.state.notify import store_receiver
from hostctl.agent.state.paths import CHANGE_UNIT, RECOVERY_UNIT
from hostctl.agent.state.secrets import prune_secrets, write_secrets
from hostctl.agent.state.store import read_committed, read_lasting, records_in_use, write_committed
from hostctl.agent.state.unit_files import marked
from hostctl.agent.system.accounts import ensure_system_group, ensure_system_user, own_group
from hostctl.agent.system.files import make_folder, remove, write_if_changed
from hostctl.agent.system.systemd import is_running
from hostctl.agent.transaction.change_log import Cancelled, ChangeLog
from hostctl.agent.transaction.journal import Journal, UnitBefore, write_journal
from hostctl.agent.transaction.lock import host_lock, planning_lock
from hostctl.agent.transaction.on_demand import adjust_for_wakes, find_displaceable
from hostctl.agent.transaction.report import report_refusal
from hostctl.agent.transaction.trials import allow_for_trials

_RESERVE_BYTES = 2 << 20
# A change may take this much longer than its services' own time-outs, to stop them and get their memory back.
_SPARE_S = 900
_PREVIOUS_UNIT_S = 30
_POLL_S = 0.05
_RECOVERY_UNIT_TEXT = """\
[Unit]
Description=hostctl: finish or undo a change that a boot cut off
DefaultDependencies=no
After=basic.target
RequiresMountsFor={state}
ConditionPathExists={journal}

[Service]
Type=oneshot
ExecStart={python} -I {agent} recover boot

[Install]
WantedBy=multi-user.target
"""


@handles(REHEARSE)
def rehearse(context: Context, change: Change) -> BeginReply:
    """Run every check of a change, and begin nothing."""
    return _check_then_launch(context, BeginRequest(change), only_rehearse=True)


@handles(BEGIN)
def begin(context: Context, request: BeginRequest) -> BeginReply:
    """Check a change and start it. This returns at once, and from then on the host needs no controller."""
    return _check_then_launch(context, request, only_rehearse=False)


def _check_then_launch(context: Context, request: BeginRequest, *, only_rehearse: bool) -> BeginReply:
    change = request.change
    log = ChangeLog(context, change.id)
    journal = Journal(**vars(change), time=context.clock.timestamp(), began=context.clock.time(), units_before={})
    follows_unfinished_change = context.paths.journal.exists()
    try:
        with host_lock(context, change.action, change.by), planning_lock(context, wait=True):
            if follows_unfinished_change:
                raise _stale("an earlier change has only now ended")
            journal = _check(context, journal, log)
            if only_rehearse:
                starting = [step.after for step in change.steps_of(StepKind.START, StepKind.RESTART)]
                return BeginReply(versions=ask_versions(starting, partial(_say, context, log)))
            if change.gateway:
                _change_gateway(context, change.gateway, request.gateway)
            _launch(context, journal, request)
    except AgentError as error:
        return BeginReply(refusal=report_refusal(context, journal, error.failures))
    except Cancelled as cancelled:
        return BeginReply(refusal=report_refusal(context, journal, (cancelled.failure,)))
    return BeginReply()


def _check(context: Context, journal: Journal, log: ChangeLog) -> Journal:
    """Raise Refused if the change cannot work, or return its journal with how things stand now."""
    log.raise_if_cancelled()
    if read_committed(context.paths).number != journal.commit_number:
        raise _stale("another change was made on this host since")
    check_disks(context.paths, only_stops=not journal.steps_of(*STARTING) and journal.gateway is None)
    journal = replace(journal, units_before=_read_units(context, journal))
    journal = replace(journal, steps=adjust_for_wakes(journal))
    journal = replace(journal, displaceable=find_displaceable(context, journal))
    for step in journal.steps_of(StepKind.START):
        # Starting it would do nothing, and its new settings would pass for proved.
        if journal.was_running(step):
            raise _stale(f"{step.name} has been started since")
    updates = [step for step in journal.steps_of(StepKind.UPDATE) if journal.units_before[step.name].active]
    check_updates(context, updates)
    journal = allow_for_trials(context.paths, journal)
    _make_accounts(context, journal)

    starting = journal.steps_of(StepKind.START, StepKind.RESTART)
    if not starting:
        return journal
    _say(context, log, "checking, before anything stops")
    leaving = [step.before for step in journal.steps_of(*STOPPING) if journal.was_running(step)]
    return replace(journal, warnings=check_starts(context, starting, leaving, journal.enabled, journal.displaceable))


def _say(context: Context, log: ChangeLog, line: str) -> None:
    """Log a line and send it at once, since the controller follows the log only after this call."""
    log.say(line)
    context.say(line)


def _stale(cause: str) -> Refused:
    return Refused(Failure(f"the plan has gone stale: {cause}", FailureCode.STALE, hint="Run the command again."))


def _read_units(context: Context, change: Change) -> dict[str, UnitBefore]:
    units = context.systemd.show([step.unit for step in change.steps], ["ActiveState", "Job", "InvocationID"])
    before = {}
    for step in change.steps:
        unit = units[step.unit]
        before[step.name] = UnitBefore(
            running=is_running(unit), active=unit["ActiveState"] == "active", invocation=unit["InvocationID"]
        )
    return before


def _make_accounts(context: Context, change: Change) -> None:
    records = [step.new for step in change.steps if step.new and step.new.is_own]
    if any(record.launch and record.launch.user == SERVICE_USER for record in records):
        ensure_system_user(SERVICE_USER, context.paths.state / "home")
    for record in records:
        if group := own_group(record):
            ensure_system_group(group)


def _change_gateway(context: Context, change: GatewayChange, payload: GatewayPayload | None) -> None:
    # It is slow to import, and few changes need it.
    from hostctl.agent.routing.install import change_gateway

    try:
        _update_agent(context)
        change_gateway(context, change, payload)
    except OSError as error:
        raise Refused(f"the gateway could not be changed: {error}") from None


def _launch(context: Context, journal: Journal, request: BeginRequest) -> None:
    paths = context.paths
    try:
        agent = _update_agent(context)
        install_monitor(context, [step.name for step in journal.steps])
        store_receiver(paths, request.receiver)
        for step in journal.steps:
            if step.new_secrets:
                write_secrets(paths, step.new_secrets, request.secrets[step.name])
        make_folder(paths.state)
        keep_spare_room(paths)
        # A stop may have begun with the last of the spare room, and needs some of it for its journal.
        paths.reserve.write_bytes(os.urandom(min(_RESERVE_BYTES, room_for_root(paths) // 2)))
        write_journal(paths, replace(journal, agent=str(agent)))
        _start_change_unit(context, journal, agent)
    except (OSError, AgentError) as error:
        remove(paths.journal)
        remove(paths.reserve)
        prune_secrets(paths, records_in_use(paths))
        raise Refused(f"the change could not be begun: {error}") from None


def _update_agent(context: Context) -> Path:
    """Make this agent the one that every unit calls. It reads all older records, so a rollback can leave it there."""
    paths = context.paths
    agent = install_agent(paths)
    link_agent(paths, agent)
    if paths.committed.exists():
        # In today's format, the file also tells an older controller to upgrade before it changes anything.
        write_committed(paths, read_lasting(paths))
    text = _RECOVERY_UNIT_TEXT.format(state=paths.state, journal=paths.journal, python=sys.executable, agent=agent)
    recovery_is_enabled = (paths.etc_units / "multi-user.target.wants" / RECOVERY_UNIT).is_symlink()
    if write_if_changed(paths.units / RECOVERY_UNIT, marked(text)) or not recovery_is_enabled:
        context.systemd.systemctl("enable", "--no-reload", RECOVERY_UNIT)
    return agent


def _start_change_unit(context: Context, change: Journal, agent: Path) -> None:
    # The unit of the last change lingers for a moment after that has ended.
    deadline = context.clock.monotonic() + _PREVIOUS_UNIT_S
    while change_is_running(context) and context.clock.monotonic() < deadline:
        context.clock.sleep(_POLL_S)
    # These must be plain words, since a reload mangles a transient unit's quoting.
    program = [sys.executable, "-I", str(agent)]
    properties = [
        f"ExecStopPost={' '.join(program)} recover",
        "TimeoutStopSec=infinity",
        "OOMScoreAdjust=-900",
        f"RuntimeMaxSec={_longest_run_s(change)}",
    ]
    context.systemd.run_transient(CHANGE_UNIT, f"hostctl {change.action}", properties, [*program, "change"])


def _longest_run_s(change: Journal) -> int:
    """After this long, systemd takes the change to be hung, and its recovery runs."""
    starts = [step.after for step in change.steps_of(*STARTING)]
    stops = [*(step.before for step in change.steps_of(*STOPPING)), *change.displaceable]
    loading = sum(record.start_timeout for record in starts + stops)
    draining = sum(record.drain_timeout for record in stops)
    waiting = 2 * (change.decision_timeout_s or 0)
    return int(loading + draining + waiting + _SPARE_S)
