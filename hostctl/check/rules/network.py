"""Who can reach a service, and whether the ranks of a pipeline agree."""

import ipaddress
from collections.abc import Iterator

from hostctl.check.rules.findings import WARNING, Finding, about
from hostctl.engines import engine_of
from hostctl.engines.checks import checks_for
from hostctl.engines.names import has_key
from hostctl.engines.parsed_flags import runtime_version
from hostctl.engines.pipelines import is_worker
from hostctl.inventory.model.fleet import Fleet, Service


def open_endpoint(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Warn of a service that other machines can use without a key."""
    if ipaddress.ip_address(service.listen).is_loopback or not service.is_published:
        return
    engine = engine_of(service)
    if is_worker(service):
        if risk := checks_for(engine).open_worker_risk:
            fix = "keep it on a network that you trust, and add `ignore: [open-endpoint]`"
            yield about(service, "open-endpoint", f"anyone who reaches {service.listen} {risk}", fix, WARNING)
    elif service.port is not None and not has_key(service):
        message = f"it listens on {service.listen}, port {service.port}, with no API key"
        can_set_key = engine.key_variable is not None and service.managed
        fix = "set api_key" if can_set_key else "protect it and add `ignore: [open-endpoint]`"
        yield about(service, "open-endpoint", message, f"{fix}, or listen on 127.0.0.1", WARNING)


def no_gateway(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report an on-demand service that no request could ever start."""
    if not service.on_demand:
        return
    if fleet.hosts[service.host].gateway is None:
        message = "it is on demand, and its host has no gateway to start it"
        yield about(service, "no-gateway", message, "give the host hostctl_gateway, or remove `start`")
    elif service.port is None or not service.is_published:
        message = "it is on demand, and has no port on its host for the gateway to send requests to"
        yield about(service, "no-gateway", message, "give it a published port, or remove `start`")


def pipeline_split(fleet: Fleet, service: Service) -> Iterator[Finding]:
    """Report a rank whose state or release differs from another's."""
    if service.pipeline is None:
        return
    name = service.pipeline.name
    members = fleet.members(service)
    in_other_state = [member for member in members if member.enabled != service.enabled]
    if in_other_state:
        other = in_other_state[0]
        message = f"it is {service.state}, and {other.label} of the pipeline {name} is {other.state}"
        fix = f"`hostctl enable {service.name}` and `hostctl disable {service.name}` change every rank"
        yield about(service, "pipeline-split", message, fix)
    release = _release(service)
    on_other_release = [member for member in members if _release(member) not in (None, release)]
    if release and on_other_release:
        other = on_other_release[0]
        message = f"it runs {release}, and {other.label} of the pipeline {name} runs {_release(other)}"
        yield about(service, "pipeline-split", message, "give every rank the same release")


def _release(service: Service) -> str | None:
    version = runtime_version(service.runtime) if service.runtime else None
    return ".".join(map(str, version)) if version else None
