"""Reading the hosts for a plan. The commands and the roles share it."""

from collections.abc import Iterable

from hostctl.agent.messages.host_state import OBSERVE, HostState, ObserveRequest
from hostctl.deploy.gateway.plan import gateway_keys
from hostctl.deploy.plan.artifacts import required_artifacts
from hostctl.deploy.plan.manifest import build_manifest, build_receiver, secrets_by_service
from hostctl.deploy.plan.plans import FleetPlan
from hostctl.errors import HostctlError
from hostctl.history.last_change import news
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.transport.base import Transport

# A health check that is slow to fail is waited for.
_OBSERVE_TIMEOUT_S = 60


def observe(
    transport: Transport, fleet: Fleet, names: Iterable[str]
) -> tuple[dict[str, HostState], dict[str, HostctlError]]:
    """Return the state of each host that answered, and why each other did not."""
    hosts = [fleet.host(name) for name in dict.fromkeys(names)]
    replies = transport.ask_all(
        hosts, OBSERVE, lambda host: observe_request(fleet, host), root=True, timeout=_OBSERVE_TIMEOUT_S
    )
    states = {name: reply for name, reply in replies.items() if isinstance(reply, HostState)}
    errors = {name: reply for name, reply in replies.items() if isinstance(reply, HostctlError)}
    return states, errors


def observe_request(fleet: Fleet, host: Host) -> ObserveRequest:
    services = host.services.values()
    return ObserveRequest(
        services=tuple(build_manifest(fleet, service) for service in services),
        secrets=secrets_by_service(fleet, host),
        gateway_keys=gateway_keys(host),
        receiver=build_receiver(host),
        mounts=tuple(host.settings.mounts),
        artifacts=tuple(required_artifacts(host, services)),
    )


def last_change_warnings(fleet: Fleet, name: str, state: HostState) -> list[str]:
    """Return what the operator should hear about a host's last change, with the host's name before each line."""
    actual = {service: observed.actual for service, observed in state.services.items()}
    return [f"{name}: {line}" for line in news(fleet, fleet.hosts[name], state.changes, actual)]


def describe_refusals(plan: FleetPlan) -> list[str]:
    lines = []
    for host, failure in plan.failures():
        subject = f"{host}/{failure.service}" if failure.service else host
        lines.append(f"{subject}: {failure.message}")
    return lines
