"""How a service is run and called, for its note."""

import ipaddress
import json
import shlex
from collections.abc import Mapping

from hostctl.agent.redact import mask_likely_secrets
from hostctl.check.rules.conflicts import conflict, share_a_port
from hostctl.engines import engine_of
from hostctl.engines.base import served_name
from hostctl.engines.launch import build_launch, service_revision
from hostctl.engines.names import service_url
from hostctl.errors import InvalidInput
from hostctl.history import scrub
from hostctl.history.wiki.markdown import code, fence, paragraphs, text
from hostctl.inventory.model.fleet import Fleet, Runtime, Service


def command(fleet: Fleet, service: Service) -> str:
    if not service.managed:
        return f"Its unit is hand-written. To read it, run {code(f'systemctl cat {service.name}')} on the host."
    if service.runtime is None:
        return ""
    try:
        launch = build_launch(fleet, service)
    except InvalidInput:
        return f"It cannot be run as it stands. {code(f'hostctl show {service.label}')} says why."
    lines = command_lines(launch.env, launch.argv)
    first_flag = len(launch.env) + 1
    lines[first_flag:] = [f"  {line}" for line in lines[first_flag:]]
    remarks = [f"It runs as {code(launch.user)}."]
    if service.gpus:
        remarks.append("At each start, its unit finds its GPUs by identity and hides the others.")
    if launch.secret_names:
        remarks.append(f"{', '.join(map(code, launch.secret_names))} comes from a file that only root can read.")
    return paragraphs(fence(" \\\n".join(lines), "sh"), " ".join(remarks))


def command_lines(env: Mapping[str, str], argv: list[str]) -> list[str]:
    """Return one line for each variable, the program, and each flag with its values, quoted for a shell."""
    lines = [f"{name}={shlex.quote(*scrub.mask_arguments([value]))}" for name, value in env.items()]
    for place, word in enumerate(scrub.mask_arguments(argv)):
        is_flag = word.startswith("-") and not word[1:2].isdigit()
        # An image or a model, where it follows the value of a flag, is not one more of them.
        if place == 0 or is_flag or ("/" in word and " " in lines[-1]):
            lines.append(shlex.quote(word))
        else:
            lines[-1] += f" {shlex.quote(word)}"
    return lines


def differs(fleet: Fleet, service: Service, revision: str | None) -> bool:
    """Return whether the inventory would now start another revision than this."""
    if not service.managed or service.runtime is None:
        return False
    try:
        return service_revision(fleet, service) != revision
    except InvalidInput:
        return True


def pinned_build(fleet: Fleet, service: Service, revision: str | None) -> str | None:
    """Return the runtime's pin, as long as the inventory still describes the revision that runs."""
    runtime = service.runtime
    if runtime is None or differs(fleet, service, revision):
        return None
    return runtime_pin(runtime)


def runtime_pin(runtime: Runtime) -> str | None:
    """Return the version, ref, requirement or image that names its build, with any secret masked."""
    pin = runtime.version or runtime.ref or runtime.pip or runtime.image
    return mask_likely_secrets(pin) if pin else None


def example(fleet: Fleet, service: Service) -> str:
    host = fleet.hosts[service.host]
    url = service_url(host, service)
    if url is None or service.state == "retired":
        return ""
    listen = service.listen
    needs_key = service.api_key is not None
    server = "service"
    # Its own port answers only while it is loaded.
    if service.on_demand and host.gateway:
        url = f"{host.gateway_url()}/upstream/{service.name}"
        listen = host.gateway.listen
        needs_key = bool(host.gateway.api_keys)
        server = "gateway"
    key = ['-H "Authorization: Bearer $API_KEY"'] if needs_key else []
    if engine_of(service).probe(service).completions:
        path, body = _request(service)
        lines = [f"curl {shlex.quote(url + path)}", *key, "-H 'Content-Type: application/json'"]
        # What a hand-written unit calls its model is unknown, and a server with one model needs no name.
        model = {"model": served_name(service)} if service.managed or service.served_name else {}
        lines.append(f"-d {shlex.quote(json.dumps(model | body))}")
    else:
        lines = [f"curl {shlex.quote(url + (service.health or '/'))}", *key]
    remarks = []
    if not service.enabled:
        remarks.append(f"First start it, with {code(f'hostctl switch {service.label}')}.")
    if ipaddress.ip_address(listen).is_loopback:
        remarks.append(f"Run this on {text(service.host)} itself: the {server} listens only there.")
    if key:
        remarks.append(f"Set `API_KEY` to the {server}'s key.")
    return paragraphs(" ".join(remarks), fence(" \\\n  ".join(lines), "sh"))


def _request(service: Service) -> tuple[str, dict[str, object]]:
    """Return the path and body of a request to try. A server that only embeds or reranks would refuse a chat."""
    flags = " ".join(engine_of(service).flags.words(service.args)).split()
    if {"--rerank", "--reranking"} & set(flags):
        return "/v1/rerank", {"query": "GPU", "documents": ["A graphics card.", "A garden."]}
    if {"--embedding", "--embeddings", "--is-embedding", "pooling", "embed"} & set(flags):
        return "/v1/embeddings", {"input": "Say hello."}
    return "/v1/chat/completions", {"messages": [{"role": "user", "content": "Say hello."}], "max_tokens": 64}


def conflicts(fleet: Fleet, service: Service) -> dict[str, str]:
    """Return the services that `switch` would stop for this one, were they enabled, and what they compete for."""
    found = {}
    for other in fleet.hosts[service.host].services.values():
        if other is not service and other.state != "retired" and conflict(service, other):
            shared = [f"GPU {gpu.name}" for gpu in service.gpus if gpu in other.gpus]
            if share_a_port(service, other):
                shared.append(f"port {service.port}")
            found[other.name] = ", ".join(shared)
    return found
