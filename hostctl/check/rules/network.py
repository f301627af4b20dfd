"""Who can reach a service, and whether the ranks of a pipeline agree."""

import ipaddress
from collections.abc import Iterator

from hostctl.check.rules.findings import ERROR, WARNING, Finding, about
from hostctl.engines import engine_of
from hostctl.engines.parsed_flags import version_of
from hostctl.engines.pipelines import is_worker
from hostctl.inventory.model.fleet import Fleet, Service


def open_endpoint(fleet: Fleet, service: Service) -> Iterator[Finding]:
    engine = engine_of(service)
    if ipaddress.ip_address(service.listen).is_loopback or not service.is_published:
        return
    has_key = engine.key_variable in service.secret_env if engine.key_variable else service.secret_env
    if engine.name == "llamacpp" and is_worker(service):
        message = f"anyone who reaches {service.listen} can run code on its GPU: an RPC worker checks no key"
        fix = "keep it on a network that you trust, and add `ignore: [open-endpoint]`"
        yield about(service, "open-endpoint", message, fix, WARNING)
    elif service.port is not None and not (service.api_key or has_key or is_worker(service)):
        message = f"it listens on {service.listen}, port {service.port}, with no API key"
        overrule = "protect it and add `ignore: [open-endpoint]`"
        fix = "set api_key" if engine.key_variable and service.managed else overrule
        yield about(service, "open-endpoint", message, f"{fix}, or listen on 127.0.0.1", WARNING)


def pipeline_split(fleet: Fleet, service: Service) -> Iterator[Finding]:
    if service.pipeline is None:
        return
    name, members = service.pipeline.name, fleet.members(service)
    if apart := [member for member in members if member.enabled != service.enabled]:
        message = f"it is {service.state}, and {apart[0].label} of the pipeline {name} is {apart[0].state}"
        fix = f"`hostctl enable {service.name}` and `hostctl disable {service.name}` change every rank"
        yield about(service, "pipeline-split", message, fix, ERROR)
    own = _release(service)
    if own and (other := next((member for member in members if _release(member) not in (None, own)), None)):
        message = f"it runs {own}, and {other.label} of the pipeline {name} runs {_release(other)}"
        yield about(service, "pipeline-split", message, "give every rank the same release")


def _release(service: Service) -> str | None:
    version = service.runtime and version_of(service.runtime)
    return ".".join(map(str, version)) if version else None
