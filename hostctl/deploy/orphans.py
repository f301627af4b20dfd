"""Finding the orphan that `retire` is asked about: a unit of hostctl's that has left the inventory."""

from collections.abc import Mapping

from hostctl.agent.messages.host_state import HostState
from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import RETIRED, Fleet, Service, split_reference


def hosts_to_search(fleet: Fleet, reference: str) -> list[str]:
    """Return the hosts on which `name` or `host/name` may be an orphan. There are none if the inventory has it."""
    host, name = split_reference(reference)
    hosts = [fleet.host(host)] if host else list(fleet.hosts.values())
    if any(name in each.services for each in hosts):
        return []
    return [each.name for each in hosts]


def find_orphan(reference: str, observations: Mapping[str, HostState]) -> Service | None:
    """Return the orphan as the retired service that the inventory could have for it."""
    _, name = split_reference(reference)
    hosts = [host for host, state in observations.items() if name in state.services and state.services[name].orphan]
    if len(hosts) > 1:
        raise InvalidInput(f"{name} is on several hosts; say which: {', '.join(f'{host}/{name}' for host in hosts)}")
    return Service(name=name, host=hosts[0], state=RETIRED) if hosts else None
