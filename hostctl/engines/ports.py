"""The port of a service that has none in the inventory, because clients reach it through the gateway."""

import ipaddress
import zlib
from dataclasses import replace

from hostctl.engines import engine_of
from hostctl.inventory.model.fleet import RETIRED, Host, Service

# These lie below the ports that Linux gives to clients, and below those at which the ranks of a pipeline meet.
PICKED_PORTS = range(20000, 29000)


def pick_port(service_name: str) -> int:
    """Return a port that depends on the name alone. It is part of the revision, so this rule must never change."""
    return PICKED_PORTS[zlib.crc32(service_name.encode()) % len(PICKED_PORTS)]


def with_picked_ports(host: Host) -> Host:
    services = dict(host.services)
    for name, service in host.services.items():
        if _gets_a_port(host, service):
            services[name] = replace(service, port=pick_port(name), port_is_picked=True)
    return replace(host, services=services)


def _gets_a_port(host: Host, service: Service) -> bool:
    if service.port is not None or not service.managed or service.state == RETIRED:
        return False
    # An on-demand service gets one in any case, so that `check` can say that what it lacks is the gateway.
    if host.gateway is None and not service.on_demand:
        return False
    return engine_of(service).has_api(service) and ipaddress.ip_address(service.listen).is_loopback
