"""The names by which clients ask for a service."""

from hostctl.engines import engine_of
from hostctl.engines.base import served_name
from hostctl.inventory.model.fleet import Service


def known_served_name(service: Service) -> str | None:
    """Return the model's name in the API, or None if neither the inventory nor hostctl gives it one."""
    if service.served_name:
        return service.served_name
    if not service.managed or service.runtime is None or not service.runtime.pass_args:
        return None
    return served_name(service) if engine_of(service).has_api(service) else None
