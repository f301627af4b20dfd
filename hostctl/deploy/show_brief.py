"""What `hostctl show` prints unless it is asked for more: what a service runs, where, and with which command."""

import shlex

from hostctl.deploy.show import ShownService
from hostctl.engines.endpoints import describe_endpoint
from hostctl.engines.names import known_served_name, service_url
from hostctl.inventory.model.fleet import Fleet, Runtime, Service
from hostctl.inventory.model.model_names import describe_model


def list_facts(fleet: Fleet, service: Service) -> dict[str, str]:
    """Return each fact by its label. Those that do not apply are left out."""
    host = fleet.hosts[service.host]
    facts = {"state": _describe_state(service)}
    if service.model:
        facts["model"] = f"{describe_model(service.model)}, from {service.model.hf or service.model.path}"
    if service.runtime:
        facts["runtime"] = _describe_runtime(service.runtime)
    facts["GPUs"] = ", ".join(gpu.name for gpu in service.gpus) or "none"
    if service.pipeline:
        facts["pipeline"] = f"rank {service.pipeline.rank} of {service.pipeline.name}"
    if endpoint := describe_endpoint(host, service):
        names = ", ".join(endpoint.names)
        is_named = endpoint.url.endswith("/v1") and (endpoint.gateway or known_served_name(service))
        address = f"{endpoint.url}, with a key" if endpoint.key else endpoint.url
        facts["clients"] = f"ask for {names} at {address}" if is_named else address
        if endpoint.gateway:
            facts["own port"] = str(service_url(host, service))
    if place := service.where():
        facts["entry"] = f"{place}, extends {service.extends}" if service.extends else str(place)
    return facts


def lay_out_command(shown: ShownService) -> str:
    """Return its command for a shell, with a line for each variable and each flag."""
    lines = [f"{name}={shlex.quote(value)}" for name, value in (shown.environment or {}).items()]
    program, *arguments = shown.command or [""]
    lines.append(shlex.quote(program))
    takes_a_word = True  # The program takes its subcommand, and a flag its value.
    for word in arguments:
        if takes_a_word and not _is_flag(word):
            lines[-1] += f" {shlex.quote(word)}"
        else:
            lines.append(f"  {shlex.quote(word)}")
        takes_a_word = _is_flag(word)
    return " \\\n".join(lines)


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()


def _describe_state(service: Service) -> str:
    words = [service.state]
    if service.on_demand:
        words.append("on demand")
    if not service.managed:
        words.append("hand-written")
    if service.successor:
        words.append(f"succeeded by {service.successor}")
    state = ", ".join(words)
    return f"{state}: {service.reason}" if service.reason else state


def _describe_runtime(runtime: Runtime) -> str:
    source = runtime.path or runtime.pip or runtime.git or runtime.image
    if runtime.ref:
        source = f"{source} at {runtime.ref}"
    return f"{runtime.name} ({runtime.engine}), from {source}"
