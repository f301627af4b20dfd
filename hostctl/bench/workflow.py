"""`hostctl bench`: measure a service, find what to compare it with, and record the results."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.events import Event
from hostctl.bench.measure import Benchmark, ShowStage
from hostctl.bench.own_prompts import PromptReport, put_prompts
from hostctl.bench.services import AbsentRival, RunningRival, answering_service, find_rival, require_running
from hostctl.bench.target import RemoteService
from hostctl.errors import Exit, HostctlError, InvalidInput
from hostctl.history import collect, query, record_files
from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import BenchDetails, BenchResult, BenchSettings, recorded_runs
from hostctl.inventory.model.fleet import Fleet, Service


@dataclass
class BenchReport:
    result: BenchResult
    against: BenchResult | None = None
    why_recorded: str | None = None
    """It is set if `against` comes from the record."""
    warnings: list[str] = field(default_factory=list)


@frozen
class RecordedRival:
    result: BenchResult
    why: str
    """Why it cannot be measured now."""


@frozen
class BenchOutcome:
    """Each part is None if it was not asked for."""

    measured: BenchReport | None
    answered: PromptReport | None

    @property
    def warnings(self) -> list[str]:
        return [warning for part in (self.answered, self.measured) if part for warning in part.warnings]

    @property
    def exit_code(self) -> Exit:
        if self.answered and not self.answered.answers.has_text:
            return Exit.FAILED
        if self.measured and self.measured.result.measured_nothing:
            return Exit.FAILED
        return Exit.DONE


def run_bench(
    fleet: Fleet,
    name: str,
    against: str | None,
    chosen: Mapping[str, Any],
    prompts: list[str] | None,
    reason: str | None,
    show_stage: ShowStage,
    *,
    listed: Fleet | None = None,
) -> BenchOutcome:
    """Do all that was asked for. Beside the owner's own prompts, only the tests that were `chosen` run."""
    if prompts is None:
        return BenchOutcome(bench(fleet, name, against, chosen, reason, show_stage, listed=listed), None)
    only_chosen: dict[str, Any] = {"decode": (), "prefill": (), "concurrency": (), "sanity": False, **chosen}
    settings = BenchSettings(**only_chosen)
    report = None
    if settings.tests() or settings.sanity:
        report = bench(fleet, name, against, only_chosen, reason, show_stage, listed=listed)
    return BenchOutcome(report, put_prompts(fleet, name, against, prompts, settings, show_stage))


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
    service = answering_service(fleet, fleet.service(name))
    remote = RemoteService(fleet, service)
    running = require_running(remote)
    found = find_rival(fleet, service, against) if against else None
    rival = _last_run(fleet, found) if isinstance(found, AbsentRival) else found
    # A recorded run cannot be taken again, so this one is taken as that one was.
    defaults = rival.result.settings if isinstance(rival, RecordedRival) else BenchSettings()
    settings = replace(defaults, **chosen)
    if not settings.tests() and not settings.sanity:
        raise InvalidInput("every test is switched off; leave one on")

    report = BenchReport(Benchmark(remote, running, settings, show_stage).measure())
    events = []
    try:
        if isinstance(rival, RunningRival):
            running = rival.running or require_running(rival.remote)
            report.against = Benchmark(rival.remote, running, settings, show_stage).measure()
            events.append(_bench_event(rival.remote.service, report.against, reason, None))
        elif rival:
            report.against = rival.result
            report.why_recorded = rival.why
    finally:
        events.append(_bench_event(service, report.result, reason, report.against))
        report.warnings = collect.update_wiki(listed or fleet, [service.host], events)
    return report


def _last_run(fleet: Fleet, rival: AbsentRival) -> RecordedRival:
    events = record_files.read_events(fleet.wiki)[0] if fleet.wiki else []
    subject = rival.subject
    why = rival.why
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
