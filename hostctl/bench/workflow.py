"""`hostctl bench`: measure a service, find what to compare it with, and record the results."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.bench import RunningService
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.events import Event
from hostctl.bench.measure import Benchmark, ShowStage
from hostctl.bench.target import RemoteService
from hostctl.check.rules.conflicts import conflict
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.history import collect, query, record_files
from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import BenchDetails, BenchResult, BenchSettings, recorded_runs
from hostctl.history.query import EventSubject
from hostctl.inventory.model.fleet import Fleet, Service


@dataclass
class BenchReport:
    result: BenchResult
    against: BenchResult | None = None
    why_recorded: str | None = None
    """It is set if `against` comes from the record."""
    warnings: list[str] = field(default_factory=list)


@frozen
class RunningRival:
    remote: RemoteService
    running: RunningService | None
    """It is None for an on-demand service, which is woken when its turn comes."""


@frozen
class RecordedRival:
    result: BenchResult
    why: str
    """Why it cannot be measured now."""


def bench(
    fleet: Fleet,
    name: str,
    against: str | None,
    chosen: Mapping[str, Any],
    reason: str | None,
    show_stage: ShowStage,
    *,
    listed: Fleet | None = None,
) -> BenchReport:
    """Measure and record a service, with the BenchSettings that the user has `chosen`.

    It starts nothing but an enabled on-demand service, as any request would. Where `fleet` has a command that is
    on trial, `listed` is the fleet without it, from which the wiki is written.
    """
    service = _answering_service(fleet, fleet.service(name))
    remote = RemoteService(fleet, service)
    running = _require_running(remote)
    rival = _find_rival(fleet, service, against) if against else None
    # A recorded run cannot be taken again, so this one is taken as that one was.
    defaults = rival.result.settings if isinstance(rival, RecordedRival) else BenchSettings()
    settings = replace(defaults, **chosen)
    if not settings.tests() and not settings.sanity:
        raise InvalidInput("every test is switched off; leave one on")

    report = BenchReport(Benchmark(remote, running, settings, show_stage).measure())
    events = []
    try:
        if isinstance(rival, RunningRival):
            running = rival.running or _require_running(rival.remote)
            report.against = Benchmark(rival.remote, running, settings, show_stage).measure()
            events.append(_bench_event(rival.remote.service, report.against, reason, None))
        elif rival:
            report.against = rival.result
            report.why_recorded = rival.why
    finally:
        events.append(_bench_event(service, report.result, reason, report.against))
        report.warnings = collect.update_wiki(listed or fleet, [service.host], events)
    return report


def _answering_service(fleet: Fleet, service: Service) -> Service:
    """Return the service to send requests to, which for a pipeline is its head."""
    head = fleet.members(service)[0]
    if head.state == "retired":
        raise InvalidInput(f"{head.label} is retired. Its last run can still be named with --against.")
    if head.port is None:
        raise InvalidInput(f"{head.label} has no port in the inventory, so there is nothing to ask. Give it one.")
    return head


def _require_running(remote: RemoteService) -> RunningService:
    state = remote.read_state()
    if state.running is None and remote.can_be_woken:
        state = remote.wake()
    if state.running is None:
        raise HostctlError(_not_running(remote.service, state.active_state))
    return state.running


def _not_running(service: Service, active_state: str) -> str:
    if active_state == "activating":
        return f"{service.label} is still starting. Run this again once `hostctl status` says that it is ready."
    return f"{service.label} is not running, and bench starts nothing. Start it with `hostctl switch {service.label}`."


def _find_rival(fleet: Fleet, service: Service, name: str) -> RunningRival | RecordedRival:
    """Return the service that --against names if it runs too, and otherwise its last recorded run."""
    events = record_files.read_events(fleet.wiki)[0] if fleet.wiki else []
    subject = query.one_subject(fleet, events, name)
    if subject.service is None:
        raise InvalidInput(f"{name} is a host; --against takes a service")
    host = fleet.hosts.get(subject.host)
    other = host.services.get(subject.service) if host else None
    if other is None or other.state == "retired":
        return _last_run(events, subject, f"{subject.service} is retired")

    other = _answering_service(fleet, other)
    subject = EventSubject(other.host, other.name)
    if other is service:
        return _last_run(events, subject, f"{other.name} is compared with itself")
    remote = RemoteService(fleet, other)
    try:
        running = remote.read_state().running
    except Unreadable as error:
        return _last_run(events, subject, f"{other.name} could not be read ({str(error).rstrip('.')})")
    if remote.can_be_woken:
        return RunningRival(remote, None)
    if running:
        return RunningRival(remote, running)
    if other.host == service.host and conflict(other, service):
        return _last_run(events, subject, f"{other.name} cannot run together with {service.name}")
    return _last_run(events, subject, f"{other.name} is not running")


def _last_run(events: list[Event], subject: EventSubject, why: str) -> RecordedRival:
    runs = recorded_runs(query.events_about(events, {subject}), limit=1)
    if not runs:
        raise HostctlError(f"{why}, and no run of it is recorded. Run `hostctl bench {subject.label}` while it runs.")
    _, details = runs[0]
    return RecordedRival(details.result, why)


def _bench_event(service: Service, result: BenchResult, reason: str | None, against: BenchResult | None) -> Event:
    outcome = "failed" if result.measured_nothing else "done"
    return collect.new_event(service.host, service.name, "bench", outcome)._replace(
        reason=reason,
        revision=result.revision,
        gpus=[gpu.name for gpu in service.gpus],
        details=encode(BenchDetails(tables.summary(result), result, against)),
    )
