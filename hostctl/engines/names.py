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


def has_key(service: Service) -> bool:
    if service.api_key:
        return True
    variable = engine_of(service).key_variable
    # If the engine has no variable for its key, any secret may be one.
    return variable in service.secret_env if variable else bool(service.secret_env)


def has_model_api(service: Service) -> bool:
    """Whether clients ask it for a model, under /v1.

    A hand-written unit is taken to be such, and any other program if the inventory gives it a model or a name for one.
    """
    if engine_of(service).serves_a_model or not service.managed:
        return True
    return bool(service.model or service.served_name or service.aliases)
