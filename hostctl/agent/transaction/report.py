"""A change's outcome: one event for each service, and a result for whoever is following it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.change import STARTING, STOPPING, ChangeStep, StepKind
from hostctl.agent.messages.events import Event
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.gateway import GatewayChange
from hostctl.agent.messages.outcome import ChangeResult, Outcome
from hostctl.agent.redact import mask_failure, mask_likely_secrets, mask_unit, mask_values
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.routing.publish import publish_routes
from hostctl.agent.state.changes import read_last_change, write_last_change
from hostctl.agent.state.events import append_events, new_event
from hostctl.agent.state.install import prune_agents
from hostctl.agent.state.monitor_units import start_monitor
from hostctl.agent.state.secrets import prune_secrets, stored_values
from hostctl.agent.state.store import read_committed, records_in_use
from hostctl.agent.system.files import remove
from hostctl.agent.system.systemd import is_running
from hostctl.agent.transaction.change_log import ChangeLog, LogEntry, Stage, prune_change_logs
from hostctl.agent.transaction.install_units import archive_folder
from hostctl.agent.transaction.journal import Journal


def report_refusal(context: Context, journal: Journal, failures: Sequence[Failure]) -> ChangeResult:
    """Record a change that was refused before it began."""
    result = _store(context, journal, _result(context, journal, Outcome.REFUSED, failures))
    _tell_followers(context, result)
    return result


def end_change(
    context: Context,
    journal: Journal,
    outcome: Outcome,
    failures: Sequence[Failure],
    *,
    rollback_failures: Sequence[Failure] = (),
    not_restored: Sequence[str] = (),
) -> None:
    """Record how a change ended, and remove its journal, which frees the host for the next."""
    # A service that the change leaves enabled and down is the monitor's to bring back.
    with suppress(OSError):
        start_monitor(context, [step.name for step in journal.steps])
    secrets = stored_values(context.paths)
    result = replace(
        _result(context, journal, outcome, failures),
        rollback_failures=tuple(mask_failure(failure, secrets) for failure in rollback_failures),
        not_restored=tuple(not_restored),
    )
    result = _store(context, journal, result)
    try:
        _prune(context)
    except OSError as error:
        # Raising here would keep the journal, and so block every later change.
        result = replace(result, warnings=(*result.warnings, f"old files could not be removed: {error}"))
    try:
        publish_routes(context.paths, change_has_ended=True)
    except (AgentError, OSError) as error:
        result = replace(result, warnings=(*result.warnings, f"the gateway could not be given its routes: {error}"))
    remove(context.paths.journal)
    _tell_followers(context, result)


def _result(context: Context, journal: Journal, outcome: Outcome, failures: Sequence[Failure]) -> ChangeResult:
    entries = ChangeLog(context, journal.id).entries()
    secrets = stored_values(context.paths)
    return ChangeResult(
        id=journal.id,
        action=journal.action,
        by=journal.by,
        time=journal.time,
        outcome=outcome,
        failures=tuple(mask_failure(failure, secrets) for failure in failures),
        warnings=(*journal.warnings, *(warning for entry in entries for warning in entry.warnings)),
        duration_s=round(context.clock.time() - journal.began, 2),
        downtime_s=_downtime_s(entries, outcome),
        states={step.name: (step.old_state, step.manifest.state) for step in journal.steps},
        relocation=journal.relocation,
    )


def _downtime_s(entries: Sequence[LogEntry], outcome: Outcome) -> float | None:
    """From the stop until the new or the restored service was proved. It is None unless both happened."""
    reached = {entry.stage: entry.at for entry in entries if entry.stage}
    if Stage.STOP not in reached:
        return None
    if Stage.RESTORE in reached and Stage.RESTORED in reached:
        return round(reached[Stage.RESTORED] - reached[Stage.STOP], 2)
    if outcome is Outcome.DONE and Stage.START in reached and Stage.PROVED in reached:
        return round(reached[Stage.PROVED] - reached[Stage.STOP], 2)
    return None


def _store(context: Context, journal: Journal, result: ChangeResult) -> ChangeResult:
    """Add the change to the host's history. On a full disk, return the result with its events for the controller."""
    paths = context.paths
    events = _events(context, journal, result)
    last = read_last_change(paths)
    if last and last.id == journal.id:
        return result  # A recovery that was itself cut off comes here twice.
    try:
        append_events(paths, events)
        if result.outcome is not Outcome.REFUSED:
            write_last_change(paths, result)
    except OSError:
        return replace(result, unrecorded=tuple(events))
    return result


def _tell_followers(context: Context, result: ChangeResult) -> None:
    with suppress(OSError):
        ChangeLog(context, result.id).add(LogEntry(result=result))


def _prune(context: Context) -> None:
    records = records_in_use(context.paths)
    prune_secrets(context.paths, records)
    prune_agents(context.paths, records)
    prune_change_logs(context)
    remove(GatewayPaths(context.paths).postponed)


def _events(context: Context, journal: Journal, result: ChangeResult) -> list[Event]:
    shared = new_event(context, action=result.action, by=result.by, outcome=result.outcome)._replace(
        change=journal.id,
        reason=journal.reason,
        error=result.error,
        failure=result.failures[0] if result.failures else None,
        duration_s=result.duration_s,
    )
    events = []
    of_the_host = shared._replace(id=_event_id(journal, ""))
    if journal.gateway:
        events.append(_gateway_event(of_the_host, journal.gateway))
    elif not journal.steps:
        events.append(of_the_host._replace(changes=["brings hostctl's agent up to date"]))

    units = context.systemd.show([step.unit for step in journal.steps], ["ActiveState", "Job"])
    records = read_committed(context.paths).services
    is_done = result.outcome is Outcome.DONE
    requests_cut = ChangeLog(context, journal.id).requests_cut()
    for step in journal.steps:
        event = shared._replace(
            id=_event_id(journal, step.name),
            service=step.name,
            step="remove" if step.becomes else step.kind,
            changes=list(step.changes) or None,
            formerly=step.formerly,
            becomes=step.becomes,
            gpus=[gpu.name for gpu in step.manifest.gpus],
            revision=step.manifest.revision,
            running=is_running(units[step.unit]),
        )
        if step.manifest.on_demand or step.before.on_demand:
            event = event._replace(on_demand=step.name in records and records[step.name].wakes_on_request)
        if step.retirement:
            retirement = step.retirement
            event = event._replace(reason=retirement.reason, successor=retirement.successor, date=retirement.date)
        if step.kind in STARTING + STOPPING:
            event = event._replace(downtime_s=result.downtime_s, requests_cut=requests_cut.get(step.name))
        if is_done and step.kind in STARTING and step.name in records:
            event = event._replace(memory_mib=records[step.name].measured_mib)
        if is_done and step.kind is StepKind.RETIRE and not step.becomes:
            event = event._replace(unit=_archived_text(context, journal, step) or None)
        events.append(event)
    return events


def _gateway_event(event: Event, change: GatewayChange) -> Event:
    """A gateway that was changed before the services stays so, whatever becomes of them."""
    if event.outcome != Outcome.REFUSED and not change.after_commit:
        event = event._replace(outcome=Outcome.DONE, error=None, failure=None)
    return event._replace(changes=[f"gateway: {change.summary}"])


def _event_id(journal: Journal, service: str) -> str:
    """It is the same if the change is reported twice, so the history merges the two."""
    return hashlib.sha256(f"{journal.id}/{service}".encode()).hexdigest()[:32]


def _archived_text(context: Context, journal: Journal, step: ChangeStep) -> str:
    files = sorted(path for path in archive_folder(context.paths, journal, step).rglob("*") if path.is_file())
    text = "\n".join(file.read_text(errors="replace") for file in files)
    # Anyone on the host may read the events, and a hand-written unit's key is not among the stored secrets.
    text = mask_values(text, stored_values(context.paths))
    return mask_unit(text) if step.displaces else mask_likely_secrets(text)
