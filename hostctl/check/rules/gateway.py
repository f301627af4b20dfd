"""Whether the gateways can reach every service, who can reach the gateways, and whether each name means one model."""

import ipaddress
from collections.abc import Iterator

from hostctl.check.rules.findings import WARNING, Finding, about
from hostctl.engines.base import served_name
from hostctl.engines.pipelines import is_worker
from hostctl.inventory.model.fleet import Fleet, Host, Service
from hostctl.inventory.model.host_settings import Gateway


def unreachable_host(fleet: Fleet, host: Host) -> Iterator[Finding]:
    """Warn of a host whose services are missing from another host's gateway."""
    others = {other.name: other.gateway for other in fleet.hosts.values() if other.gateway and other.name != host.name}
    if not others or not _served(host):
        return
    cut_off = list(others)
    if host.gateway is None:
        cause = "it has no gateway"
        fix = "give it hostctl_gateway too"
    elif host.gateway.is_on_loopback:
        cause = f"its own listens on {host.gateway.listen} alone"
        fix = "set `listen: 0.0.0.0` and api_keys in its hostctl_gateway"
    else:
        cut_off = [name for name, gateway in others.items() if not _has_a_key_for(gateway, host.gateway)]
        cause = "they have no key in common"
        fix = "give them the same key, under the same name in api_keys"
    if cut_off:
        message = f"the gateway of {', '.join(cut_off)} cannot reach its services, since {cause}"
        yield Finding("gateway-unreachable", WARNING, host.name, None, message, fix)


def unpublished_port(fleet: Fleet, service: Service) -> Iterator[Finding]:
    if service.enabled and service.port and not service.is_published and fleet.hosts[service.host].gateway:
        message = "the gateway cannot reach it, since its container does not publish its port"
        yield about(service, "gateway-unreachable", message, "remove `publish: false`", WARNING)


def open_gateway(fleet: Fleet, host: Host) -> Iterator[Finding]:
    gateway = host.gateway
    if gateway and not gateway.api_keys and not gateway.is_on_loopback:
        message = f"its gateway listens on {gateway.listen}, port {gateway.port}, with no key, so anyone can use it"
        fix = "set api_keys, or add `ignore: [open-gateway]` to one of its services"
        yield Finding("open-gateway", WARNING, host.name, None, message, fix)


def gateway_port_conflicts(fleet: Fleet, host: Host) -> Iterator[Finding]:
    if host.gateway is None:
        return
    for service in host.services.values():
        if service.enabled and service.is_published and service.port == host.gateway.port:
            addresses = {ipaddress.ip_address(service.listen), ipaddress.ip_address(host.gateway.listen)}
            if len(addresses) == 1 or any(address.is_unspecified for address in addresses):
                message = f"port {service.port} is also the gateway's"
                yield about(service, "port-conflict", message, "give one of them another port")


def name_conflicts(fleet: Fleet, host: Host) -> Iterator[Finding]:
    """Warn of a name that a service gives to its model, and that the gateway takes to mean another."""
    if host.gateway is None:
        return
    services = [service for other in fleet.hosts.values() if other.gateway for service in _served(other)]
    services.sort(key=lambda service: service.label)
    for service in _served(host):
        for name in dict.fromkeys([service.name, *service.aliases, served_name(service)]):
            winner = _first_with_name(name, services)
            if _model_name(winner) != _model_name(service):
                message = f"at the gateway, the name {name} means {winner.label}, which has another model"
                fix = f"give one of them another name, or ask for {service.label}"
                yield about(service, "name-conflict", message, fix, WARNING)


def _first_with_name(name: str, services: list[Service]) -> Service:
    """The order is the gateway's: a service's own name, then an alias, then a served name."""
    matches = [service for service in services if service.name == name]
    matches += [service for service in services if name in service.aliases]
    matches += [service for service in services if served_name(service) == name]
    return matches[0]


def _model_name(service: Service) -> str | None:
    return service.model.name if service.model else None


def _served(host: Host) -> list[Service]:
    with_ports = [service for service in host.services.values() if service.port and service.is_published]
    return [service for service in with_ports if service.enabled and not is_worker(service)]


def _has_a_key_for(asking: Gateway, asked: Gateway) -> bool:
    """Where the inventory was read without its secrets, two keys with one name are taken to be the same."""
    if not asked.api_keys:
        return True
    for name, key in asking.api_keys.items():
        if key.value is None and name in asked.api_keys:
            return True
        if key.value is not None and key in asked.api_keys.values():
            return True
    return False
