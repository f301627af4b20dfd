"""What each service runs, and what a client needs in order to ask it. It is as deployed, which an edit is not yet."""

import ipaddress
from dataclasses import asdict, replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import GatewayStatus, ServiceStatus, StatusReply
from hostctl.inventory.model.fleet import Host, Model, Service
from hostctl.inventory.model.host_settings import Gateway
from hostctl.inventory.model.model_names import describe_model


@frozen(kw_only=True)
class Address:
    url: str
    """What a client takes as its base URL."""
    needs_key: bool | None
    """It is None if the inventory does not say."""
    is_local: bool
    """Whether it works on its own host alone."""

    @property
    def is_open(self) -> bool:
        return self.needs_key is False and not self.is_local


@frozen(kw_only=True)
class ClientView:
    """One service as its clients see it."""

    model: str | None = None
    """With its quantisation."""
    names: tuple[str, ...] = ()
    """What a request may give as its `model`."""
    address: Address | None = None
    """Where to send it: to the gateway, if the host has one."""
    own_port_is_open: bool = False
    """Whether other machines can use the engine's own port without a key."""


@frozen(kw_only=True)
class HostGateway:
    actual: Actual
    problem: str | None = None
    address: Address | None = None


def describe_gateway(host: Host, reply: StatusReply, *, has_inventory: bool) -> HostGateway | None:
    """Return the gateway that the host has or should have, or None if there is neither."""
    found = reply.gateway
    if found is None:
        if host.gateway is None:
            return None
        if not reply.problems:
            return HostGateway(actual=Actual.ABSENT, problem="`hostctl deploy` installs it")
        found = _as_declared(host.gateway)
    problem = found.problem
    if has_inventory and host.gateway is None and problem is None:
        problem = "the inventory no longer has it. `hostctl deploy` removes it"
    if found.listen is None or found.port is None:
        return HostGateway(actual=found.actual, problem=problem)
    as_installed = replace(host.gateway or Gateway(), listen=found.listen, port=found.port)
    address = Address(
        url=f"{replace(host, gateway=as_installed).gateway_url()}/v1",
        needs_key=found.needs_key,
        is_local=as_installed.is_on_loopback,
    )
    return HostGateway(actual=found.actual, problem=problem, address=address)


def _as_declared(gateway: Gateway) -> GatewayStatus:
    needs_key = bool(gateway.api_keys)
    return GatewayStatus(actual=Actual.UNKNOWN, listen=gateway.listen, port=gateway.port, needs_key=needs_key)


def describe_for_clients(host: Host, status: ServiceStatus, gateway: HostGateway | None) -> ClientView:
    service = host.services.get(status.name)
    model = _describe_running_model(service, status)
    url = own_url(host, status)
    if url is None:
        return ClientView(model=model)
    served_name = status.served_name
    has_api = served_name is not None or model is not None
    needs_key = None
    if service:
        # A machine with no inventory is spared importing the engines.
        from hostctl.engines.names import has_key, has_model_api, known_served_name

        has_api = has_model_api(service)
        needs_key = has_key(service)
        if served_name is None and not status.is_outdated:
            served_name = known_served_name(service)
    if status.has_secrets is False:
        needs_key = False
    is_local = ipaddress.ip_address(status.listen).is_loopback
    own = Address(url=f"{url}/v1" if has_api else url, needs_key=needs_key, is_local=is_local)
    if gateway is None or gateway.address is None:
        names = (served_name,) if served_name and has_api else ()
        return ClientView(model=model, names=names, address=own, own_port_is_open=own.is_open)
    if has_api:
        names_there = (status.name, *status.aliases)
        return ClientView(model=model, names=names_there, address=gateway.address, own_port_is_open=own.is_open)
    page = replace(gateway.address, url=f"{gateway.address.url.removesuffix('/v1')}/upstream/{status.name}")
    return ClientView(model=model, address=page, own_port_is_open=own.is_open)


def own_url(host: Host, status: ServiceStatus) -> str | None:
    """Return the URL that it really has, which is not the inventory's if that has been edited since the deploy."""
    service = Service(state=State.ENABLED, listen=status.listen, port=status.port)
    return host.url(service, tls=status.tls, prefix=status.prefix)


def _describe_running_model(service: Service | None, status: ServiceStatus) -> str | None:
    if service and not status.is_outdated:
        return describe_model(service.model) if service.model else None
    return describe_model(Model(**asdict(status.model))) if status.model else None
