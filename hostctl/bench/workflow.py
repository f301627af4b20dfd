"""`hostctl bench`: measure a service, find what to compare it with, and record the results."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from hostctl.agent.protocol import Json
from hostctl.bench.measure import Progress, Session, Subject
from hostctl.check.rules.conflicts import conflict
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.history import collect, query, record_files
from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import Result, Settings
from hostctl.history.wiki import benchmarks
from hostctl.inventory.model.fleet import Fleet, Service


@dataclass
class Outcome:
    result: Result
    against: Result | None = None
    why_recorded: str | None = None
    """Set where `against` comes from the record."""
    warnings: list[str] = field(default_factory=list)


def bench(
    fleet: Fleet, name: str, against: str | None, chosen: Mapping[str, Any], reason: str | None, progress: Progress
) -> Outcome:
    """`chosen` are the settings that the user gave. Nothing is started or stopped."""
    subject = Subject(fleet, _endpoint(fleet, fleet.service(name)))
    if not subject.running:
        raise HostctlError(_not_running(subject))
    rival, why = _rival(fleet, subject.service, against) if against else (None, None)
    # A recorded run cannot be taken again, so this one is taken as that one was.
    settings = replace(rival.settings if isinstance(rival, Result) else Settings(), **chosen)
    if not settings.tests() and not settings.sanity:
        raise InvalidInput("every test is switched off; leave one on")

    outcome = Outcome(Session(subject, settings, progress).measure(), why_recorded=why)
    events = []
    try:
        if isinstance(rival, Subject):
            outcome.against = Session(rival, settings, progress).measure()
            events.append(_event(rival.service, outcome.against, reason, None))
        else:
            outcome.against = rival
    finally:
        events.append(_event(subject.service, outcome.result, reason, outcome.against))
        outcome.warnings = collect.keep_wiki(fleet, [subject.service.host], events)
    return outcome


def _endpoint(fleet: Fleet, service: Service) -> Service:
    """A pipeline answers through its head."""
    head = fleet.members(service)[0]
    if head.state == "retired":
        raise InvalidInput(f"{head.label} is retired. Its last run can still be named with --against.")
    if head.port is None:
        raise InvalidInput(f"{head.label} has no port in the inventory, so there is nothing to ask. Give it one.")
    return head


def _not_running(subject: Subject) -> str:
    label = subject.service.label
    if subject.seen["state"] == "activating":
        return f"{label} is still starting. Run this again once `hostctl status` says that it is ready."
    return f"{label} is not running, and bench starts nothing. Start it with `hostctl switch {label}`."


def _rival(fleet: Fleet, service: Service, name: str) -> tuple[Subject | Result, str | None]:
    """The other service if it runs too. Else its last recorded run, and why that has to do."""
    events = record_files.read_events(fleet.wiki)[0] if fleet.wiki else []
    host, other_name = query.one_subject(fleet, events, name)
    if other_name is None:
        raise InvalidInput(f"{name} is a host; --against takes a service")
    other = fleet.hosts[host].services.get(other_name) if host in fleet.hosts else None
    if other is None or other.state == "retired":
        why = f"{other_name} is retired"
    elif (other := _endpoint(fleet, other)) is service:
        why = f"{other.name} is compared with itself"
    elif isinstance(found := _if_running(fleet, other, service), Subject):
        return found, None
    else:
        why = found
    key = (other.host, other.name) if other else (host, other_name)
    recorded = benchmarks.results([event for event in events if (event.host, event.service) == key], limit=1)
    if not recorded:
        raise HostctlError(f"{why}, and no run of it is recorded. Run `hostctl bench {'/'.join(key)}` while it runs.")
    return recorded[0], why


def _if_running(fleet: Fleet, other: Service, beside: Service) -> Subject | str:
    try:
        if (subject := Subject(fleet, other)).running:
            return subject
    except Unreadable as error:
        return f"{other.name} could not be read ({str(error).rstrip('.')})"
    if other.host == beside.host and conflict(other, beside):
        return f"{other.name} cannot run together with {beside.name}"
    return f"{other.name} is not running"


def _event(service: Service, result: Result, reason: str | None, against: Result | None) -> Json:
    details = {"summary": tables.summary(result), "result": asdict(result), "against": against and asdict(against)}
    fields = {"reason": reason, "revision": result.revision, "gpus": [gpu.name for gpu in service.gpus]}
    outcome = "failed" if result.measured_nothing else "done"
    return collect.new_event(service.host, service.name, "bench", outcome, details=details, **fields)
