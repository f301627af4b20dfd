"""Ending a trial, and bringing back what it displaced.

An end is never undone. Each step can be repeated, so the monitor finishes one that was cut off.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.handlers import handles
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.holds import Workload
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.messages.trials import END_TRIAL, TRY, EndTrialReply, EndTrialRequest, Trial
from hostctl.agent.redact import mask_failure
from hostctl.agent.routing.publish import pause_routes, publish_routes
from hostctl.agent.services.activate import activate_locked
from hostctl.agent.services.drain import Drain, describe_cuts
from hostctl.agent.services.lifecycle import stop_and_release
from hostctl.agent.state.events import append_events, new_event
from hostctl.agent.state.holds import find_hold, read_holds, save_hold
from hostctl.agent.state.monitor_units import start_monitor
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import prune_secrets, stored_values
from hostctl.agent.state.store import read_committed, records_in_use
from hostctl.agent.state.trials import (
    TrialEnding,
    forget_trial,
    is_in_force,
    is_over,
    lift_trial,
    read_ending,
    read_trials,
    write_ending,
)
from hostctl.agent.system.files import remove
from hostctl.agent.system.systemd import is_running
from hostctl.agent.transaction.lock import LONGEST_WAIT_S, host_lock

Say = Callable[[str], None]
_TIME_IS_UP = TrialEnding("hostctl", "the trial's time was up")
_REBOOTED = TrialEnding("hostctl", "a reboot ended the trial")


@handles(END_TRIAL)
def end_trial(context: Context, request: EndTrialRequest) -> EndTrialReply:
    with host_lock(context, TRY, request.by):
        for trial in read_trials(context.paths):
            if trial.id == request.id:
                ending = TrialEnding(request.by, "the trial was ended", request.reason)
                return EndTrialReply(_end(context, trial, ending, context.say))
    raise Refused(Failure("the trial has ended, or been kept, meanwhile", FailureCode.STALE))


def end_trials_command(context: Context, arguments: list[str]) -> int:
    """End each trial that is over. The monitor runs this in a unit of its own."""
    with host_lock(context, TRY, _TIME_IS_UP.by, wait_s=LONGEST_WAIT_S):
        for trial in read_trials(context.paths):
            if is_over(context.paths, trial, context.clock.time()):
                _end(context, trial, _TIME_IS_UP, print)
    return 0


def _end(context: Context, trial: Trial, ending: TrialEnding, say: Say) -> tuple[Failure, ...]:
    """Return why any service did not come back. The caller holds the host's lock."""
    paths = context.paths
    begun = read_ending(paths, trial)
    if begun is None and not is_in_force(paths, trial):
        # The boot has started what is enabled.
        _pass_holds_on(paths, trial)
        _record(context, trial, _REBOOTED, {})
        return ()

    ending = begun or ending
    write_ending(paths, trial, ending)
    if is_in_force(paths, trial):
        _stop(context, trial, say)
        lift_trial(paths, trial)
    _pass_holds_on(paths, trial)
    failures = _bring_back(context, trial, say)
    _record(context, trial, ending, failures)
    return tuple(failures.values())


def _stop(context: Context, trial: Trial, say: Say) -> None:
    unit = trial.record.unit
    draining = pause_routes(context, [trial.record], say, lambda: None)
    if context.systemd.is_unit_running(unit):
        drain = Drain(context, draining, say)
        drain.wait()
        say(f"stopping {trial.service}")
        warnings = describe_cuts(drain.cut())
        warnings += stop_and_release(context, [trial.record], say)
        for warning in warnings:
            say(warning)
    context.systemd.systemctl("reset-failed", "--", unit, check=False)
    for file in trial.candidate_files:
        remove(Path(file))
    context.systemd.systemctl("daemon-reload")


def _returning(paths: Paths, trial: Trial) -> list[ServiceRecord]:
    """Return what ran before the trial, as it is committed now. An on-demand service waits for its next request."""
    committed = read_committed(paths).services
    returning = []
    for before in trial.stopped:
        record = committed.get(before.name, before)
        was_disabled_since = before.enabled and not record.enabled
        if not record.on_demand and not was_disabled_since:
            returning.append(record)
    return returning


def _pass_holds_on(paths: Paths, trial: Trial) -> None:
    """Make a hold that stopped the trial bring back what the trial displaced, and not the trial."""
    for hold in read_holds(paths).values():
        others = tuple(workload for workload in hold.workloads if workload.service != trial.service)
        if others == hold.workloads:
            continue
        heirs = [
            Workload(name=each.unit, label=each.unit, service=each.name, wanted=each.state, managed=each.is_own)
            for each in _returning(paths, trial)
            if any(find_hold({hold.gpu: hold}, gpu.name, gpu.pci) for gpu in each.gpus)
        ]
        save_hold(paths, replace(hold, workloads=others).with_workloads(heirs))


def _bring_back(context: Context, trial: Trial, say: Say) -> dict[str, Failure]:
    """Start and prove what the trial stopped, and return each failure by its service. Requests for them wait."""
    paths = context.paths
    holds = read_holds(paths)
    returning = _returning(paths, trial)
    publish_routes(paths, also_paused=[record.name for record in returning])
    failures = {}
    for record in returning:
        if any(find_hold(holds, gpu.name, gpu.pci) for gpu in record.gpus):
            say(f"{record.name} stays off while its GPU is held")
            continue
        say(f"starting {record.name} again")
        try:
            activate_locked(context, record, say)
        except AgentError as error:
            failures[record.name] = mask_failure(error.failures[0], stored_values(paths))
    publish_routes(paths)
    return failures


def _record(context: Context, trial: Trial, ending: TrialEnding, failures: dict[str, Failure]) -> None:
    """Write the end into the history, leave to the monitor what is still down, and forget the trial."""
    paths = context.paths
    start_monitor(context, [record.name for record in _returning(paths, trial)])
    committed = read_committed(paths).services
    units = context.systemd.show([record.unit for record in trial.records.values()], ["ActiveState", "Job"])
    events = []
    for name, record in trial.records.items():
        event = new_event(context, action=TRY, by=ending.by, outcome=Outcome.DONE)._replace(
            # It is the same if the end is recorded twice, so the history merges the two.
            id=hashlib.sha256(f"{trial.id}/end/{name}".encode()).hexdigest()[:32],
            service=name,
            step="end",
            reason=ending.reason,
            changes=[ending.cause if name == trial.service else f"the trial of {trial.service} is over"],
            gpus=[gpu.name for gpu in record.gpus],
            running=is_running(units[record.unit]),
        )
        if name in committed and committed[name].wakes_on_request:
            event = event._replace(on_demand=True)
        if failure := failures.get(name):
            event = event._replace(outcome=Outcome.FAILED, failure=failure, error=failure.describe(), running=False)
        events.append(event)
    append_events(paths, events)
    with suppress(OSError):
        prune_secrets(paths, records_in_use(paths))
    forget_trial(paths, trial)
