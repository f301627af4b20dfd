"""From observing hosts to a plan, for the CLI and the playbook alike."""

from collections.abc import Iterable, Iterator

from hostctl.agent.protocol import Json
from hostctl.agent.transaction.journal import REFUSED
from hostctl.deploy import states
from hostctl.deploy.plan.artifacts import needs_of
from hostctl.deploy.plan.fleet_plan import FleetPlan
from hostctl.deploy.plan.manifest import manifest_of, secrets_for
from hostctl.deploy.plan.request import Request
from hostctl.errors import HostctlError
from hostctl.history.collect import new_event
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.transport.ssh import call_all

# A health check that is slow to fail is waited for.
_OBSERVE_TIMEOUT_S = 60


def observe_request(fleet: Fleet, host: Host) -> Json:
    return {
        "services": [manifest_of(fleet, service) for service in host.services.values()],
        "secrets": secrets_for(fleet, host),
        "mounts": list(host.settings.mounts),
        "needs": needs_of(host, host.services.values()),
    }


def observe(fleet: Fleet, names: Iterable[str]) -> tuple[dict[str, Json], dict[str, HostctlError]]:
    """What each host that answered said, and why each other did not."""
    hosts = [fleet.host(name) for name in names]
    replies = call_all(
        hosts, "observe", lambda host: observe_request(fleet, host), root=True, timeout=_OBSERVE_TIMEOUT_S
    )
    failures = {name: reply for name, reply in replies.items() if isinstance(reply, HostctlError)}
    return {name: reply for name, reply in replies.items() if not isinstance(reply, HostctlError)}, failures


def refusal_texts(plans: FleetPlan) -> list[str]:
    return [f"{host}/{service}: {text}" if service else f"{host}: {text}" for host, service, text in _refusals(plans)]


def refusal_events(plans: FleetPlan, request: Request) -> list[Json]:
    """A refusal that is known before any host is asked to change is recorded by the controller."""
    causes: dict[tuple[str, str | None], list[str]] = {}
    for host, service, text in _refusals(plans):
        concerned: list[str | None] = [step.name for step in plans.hosts[host].steps if not service]
        for name in concerned or [service]:
            causes.setdefault((host, name), []).append(text)
    return [
        event_of(request, host, service, REFUSED, error="\n".join(texts)) for (host, service), texts in causes.items()
    ]


def unread_events(fleet: Fleet, request: Request, host: str, cause: str) -> list[Json]:
    """A host that could not be read has no plan, so the event is its own unless services were named."""
    named = [service.name for service in states.named(fleet, request.services) if service.host == host]
    concerned = named if request.services else [None]
    return [event_of(request, host, service, REFUSED, error=cause) for service in concerned]


def event_of(request: Request, host: str, service: str | None, outcome: str, **fields: object) -> Json:
    known = {"by": request.by, "reason": request.reason, "change": request.id}
    return new_event(host, service, request.action, outcome, **(known | fields))


def _refusals(plans: FleetPlan) -> Iterator[tuple[str, str | None, str]]:
    yield from plans.blockers
    yield from ((name, service, text) for name, plan in plans.hosts.items() for service, text in plan.refusals)
