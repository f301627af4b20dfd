"""Where clients reach each model, from the inventory alone."""

from hostctl.agent.frozen import frozen
from hostctl.engines.names import has_key, has_model_api, known_served_name, service_url
from hostctl.engines.pipelines import is_worker
from hostctl.inventory.model.fleet import Fleet, Host, Service


@frozen(kw_only=True)
class ModelEndpoint:
    """Its fields are those of `endpoints --json`."""

    name: str
    aliases: tuple[str, ...]
    served_name: str | None
    host: str
    url: str
    key: bool
    gateway: bool
    """Whether `url` is a gateway's. An engine itself knows only the served name."""

    @property
    def names(self) -> list[str]:
        """What a request may give as its `model`."""
        if not self.gateway:
            return [self.served_name or self.name]
        return list(dict.fromkeys([self.name, *self.aliases, self.served_name or self.name]))


def list_endpoints(fleet: Fleet) -> list[ModelEndpoint]:
    """Return one for each enabled service that answers on a port of its host."""
    found = [describe_endpoint(fleet.hosts[service.host], service) for service in fleet.services() if service.enabled]
    return [endpoint for endpoint in found if endpoint]


def describe_endpoint(host: Host, service: Service) -> ModelEndpoint | None:
    """Return where clients reach the service while it is enabled, or None if it answers on no port of its host."""
    own_url = service_url(host, service)
    if own_url is None or is_worker(service):
        return None
    if host.gateway:
        path = "/v1" if has_model_api(service) else f"/upstream/{service.name}"
        url = f"{host.gateway_url()}{path}"
        needs_key = bool(host.gateway.api_keys)
    else:
        url = f"{own_url}/v1" if has_model_api(service) else own_url
        needs_key = has_key(service)
    return ModelEndpoint(
        name=service.name,
        aliases=service.aliases if host.gateway else (),
        served_name=known_served_name(service),
        host=host.name,
        url=url,
        key=needs_key,
        gateway=host.gateway is not None,
    )
