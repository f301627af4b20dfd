"""The events of a change that only the controller can record, since no host got as far as recording them."""

from collections import defaultdict

from hostctl.agent.messages.events import Event
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.outcome import Outcome
from hostctl.deploy import states
from hostctl.deploy.plan.plans import FleetPlan, HostPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.rollout.results import HostResult
from hostctl.history.collect import new_event
from hostctl.inventory.model.fleet import Fleet


def request_event(
    request: Request, host: str, service: str | None, outcome: Outcome, error: str | None = None
) -> Event:
    event = new_event(host, service, request.action, outcome.value)
    return event._replace(by=request.by, reason=request.reason, change=request.id, error=error)


def refusal_events(plan: FleetPlan) -> list[Event]:
    """Return an event for each service that the plan refuses. A host's refusal counts for each of its steps."""
    causes: dict[tuple[str, str | None], list[Failure]] = defaultdict(list)
    for host, failure in plan.failures():
        concerned = [failure.service] if failure.service else _stepped_services(plan.hosts[host])
        for service in concerned:
            causes[host, service].append(failure)
    events = []
    for (host, service), failures in causes.items():
        error = "\n".join(failure.message for failure in failures)
        events.append(request_event(plan.request, host, service, Outcome.REFUSED, error)._replace(failure=failures[0]))
    return events


def unread_host_events(fleet: Fleet, request: Request, host: str, cause: str) -> list[Event]:
    """A host that could not be read has no plan, so the event is its own unless services were named."""
    if not request.services:
        return [request_event(request, host, None, Outcome.REFUSED, cause)]
    named = [service for service in states.with_pipelines(fleet, request.services) if service.host == host]
    return [request_event(request, host, service.name, Outcome.REFUSED, cause) for service in named]


def never_began_events(request: Request, plan: HostPlan, result: HostResult) -> list[Event]:
    if result.outcome is None or not result.never_began:
        return []
    services = _stepped_services(plan)
    return [request_event(request, plan.host.name, service, result.outcome, result.message) for service in services]


def unrecorded_events(host: str, result: HostResult) -> list[Event]:
    """Return the events that a host could not store, since its disk is full."""
    if result.result is None:
        return []
    return [event._replace(host=host) for event in result.result.unrecorded]


def _stepped_services(plan: HostPlan) -> list[str | None]:
    """A plan with no steps is about the host itself."""
    if not plan.steps:
        return [None]
    return [step.name for step in plan.steps]
