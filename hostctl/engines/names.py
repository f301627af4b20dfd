"""The names and the address by which clients ask for a service."""

from hostctl.engines import engine_of
from hostctl.engines.base import served_name
from hostctl.inventory.model.fleet import Host, Service


def known_served_name(service: Service) -> str | None:
    """Return the model's name in the API, or None if neither the inventory nor hostctl gives it one."""
    if service.served_name:
        return service.served_name
    if not service.managed or service.runtime is None or not service.runtime.pass_args:
        return None
    return served_name(service) if engine_of(service).has_api(service) else None


def service_url(host: Host, service: Service) -> str | None:
    """Return where clients reach the service, with the scheme and the path prefix that its flags give it."""
    probe = engine_of(service).probe(service)
    return host.url(service, tls=probe.tls, prefix=probe.prefix)
