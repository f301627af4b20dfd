"""Comparing the gateway that the inventory asks for with the one that a host has."""

import base64
from collections.abc import Iterable
from dataclasses import replace

from hostctl.agent.messages.gateway import GatewayChange, GatewayPayload, GatewaySettings, InstalledGateway
from hostctl.agent.messages.service import Manifest
from hostctl.deploy.gateway.package import build_package, package_digest
from hostctl.inventory.model.fleet import Fleet, Host


def plan_gateway(fleet: Fleet, host: Host, installed: InstalledGateway | None) -> GatewayChange | None:
    """Return None if the host has the gateway that it should, or rightly has none."""
    if host.gateway is None:
        return GatewayChange(settings=None, summary="remove it") if installed else None
    wanted = GatewaySettings(
        host=host.name,
        listen=host.gateway.listen,
        port=host.gateway.port,
        is_open=host.gateway.open,
        peers=_peers(fleet, host),
        peer_keys=_peer_keys(fleet, host),
        package=package_digest(),
    )
    if installed is None or installed.settings is None:
        return GatewayChange(settings=wanted, summary=f"install it at {host.gateway_url()}", needs_package=True)
    old = installed.settings
    changes = []
    if (old.listen, old.port) != (wanted.listen, wanted.port):
        changes.append(f"move it to {wanted.listen}, port {wanted.port}")
    if old.package != wanted.package:
        changes.append("upgrade it")
    if not installed.keys_match:
        changes.append("change its keys")
    if old.is_open != wanted.is_open:
        changes.append(f"set open to {str(wanted.is_open).lower()}")
    if (old.host, old.peers, old.peer_keys) != (wanted.host, wanted.peers, wanted.peer_keys):
        changes.append("update its list of hosts")
    if not installed.is_running:
        changes.append("start it")
    if not changes:
        return None
    return GatewayChange(settings=wanted, summary=", ".join(changes), needs_package=old.package != wanted.package)


def after_its_port_is_free(change: GatewayChange | None, stopping: Iterable[Manifest]) -> GatewayChange | None:
    """Postpone a change if the gateway is to take the port of a service that is about to stop."""
    if change and change.settings and any(service.host_port == change.settings.port for service in stopping):
        return replace(change, summary=f"{change.summary}, once its port is free", after_commit=True)
    return change


def gateway_keys(host: Host) -> dict[str, str]:
    """Return the keys by name. The fleet must have been read with its secrets."""
    if host.gateway is None:
        return {}
    return {name: key.reveal() for name, key in host.gateway.api_keys.items()}


def gateway_payload(host: Host, change: GatewayChange | None) -> GatewayPayload | None:
    if change is None or change.settings is None:
        return None
    package = base64.b64encode(build_package()).decode() if change.needs_package else None
    return GatewayPayload(gateway_keys(host), package)


def _peer_keys(fleet: Fleet, host: Host) -> dict[str, str]:
    own_keys = host.gateway.api_keys if host.gateway else {}
    shared = {}
    for peer in _peers(fleet, host):
        gateway = fleet.hosts[peer].gateway
        names = [name for name, key in own_keys.items() if gateway and key in gateway.api_keys.values()]
        if names:
            shared[peer] = names[0]
    return shared


def _peers(fleet: Fleet, host: Host) -> dict[str, str]:
    peers = {}
    for other in fleet.hosts.values():
        url = other.gateway_url()
        if other.name != host.name and url and other.gateway and not other.gateway.is_on_loopback:
            peers[other.name] = url
    return peers
