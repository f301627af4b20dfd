"""A proxy's models become on-demand services, and the proxy itself the host's gateway."""

import ipaddress
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import recogniser_named
from hostctl.inventory.editing.yaml_text import VaultReference
from hostctl.inventory.model.fleet import BOOT, ON_DEMAND, RETIRED, Host, Service
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.argv import recognise
from hostctl.onboard.parsers.imported import ImportedService, ProxiedModel, SourceProxy
from hostctl.onboard.parsers.llama_swap import TITLE as LLAMA_SWAP
from hostctl.onboard.parsers.proxies import USUAL_PORT, is_llama_swap

_LOOPBACK = "127.0.0.1"


def put_behind_gateway(service: ImportedService, proxied: ProxiedModel, draft: Draft) -> None:
    """Give a draft the names and the time-outs that its proxy had for it."""
    keys = draft.service
    if draft.port_doubt in draft.warnings:
        draft.warnings.remove(draft.port_doubt)
    if not draft.model:
        if proxied.port:
            keys["port"] = proxied.port
        keys.pop("health", None)
        if proxied.health and "port" in keys:
            keys["health"] = proxied.health
    if not proxied.has_fixed_port and (draft.model or service.container):
        keys.pop("listen", None)
    if not proxied.has_fixed_port and draft.model:
        keys.pop("port", None)
    states_its_name = flag_value(service.args or (), "--alias", "-a", "--served-model-name")
    if not draft.model or not states_its_name:
        keys["served_name"] = proxied.upstream_name or proxied.name
    if aliases := [name for name in dict.fromkeys([proxied.name, *proxied.aliases]) if name != draft.name]:
        keys["aliases"] = aliases
    if proxied.start_timeout_s and proxied.start_timeout_s > Service.start_timeout:
        keys["start_timeout"] = _duration(proxied.start_timeout_s)
    draft.service = {"start": ON_DEMAND, "idle_timeout": _duration(proxied.idle_s), **keys}


def settle_together(drafts: Sequence[tuple[ImportedService, Draft]]) -> None:
    """Decide what depends on a model's neighbours: whether it stays loaded, and whether it can keep its port."""
    models = [(service.proxied, draft) for service, draft in drafts if service.proxied]
    ports = [draft.service.get("port") for _, draft in models]
    for proxied, draft in models:
        if draft.model and ports.count(draft.service.get("port")) > 1:
            draft.service.pop("port", None)
            draft.service.pop("listen", None)
        if not proxied.is_preloaded and not proxied.is_persistent:
            continue
        rivals = [
            other.name for each, other in models if each.name in proxied.unloaded_by and _share_a_gpu(draft, other)
        ]
        if rivals or proxied.idle_s:
            kind = "preloaded" if proxied.is_preloaded else "persistent"
            why = f"makes way for {rivals[0]}" if rivals else "is unloaded when idle"
            draft.warnings.append(f"it is {kind}, but {why}, so it is on demand; `start: {BOOT}` keeps it loaded")
        else:
            draft.service["start"] = BOOT
            del draft.service["idle_timeout"]


def with_listed_address(proxy: SourceProxy, host: Host | None) -> SourceProxy:
    """Return the proxy of a mere file with the unit and the address of the host's one service that runs it."""
    if proxy.unit or host is None:
        return proxy
    runners = [service for service in host.services.values() if service.state != RETIRED and _runs(service, proxy)]
    if len(runners) != 1:
        return proxy
    (runner,) = runners
    if runner.port is None:
        return replace(proxy, unit=runner.name)
    return replace(proxy, unit=runner.name, port=runner.port, listen=runner.listen)


def _own_keys(draft: Draft) -> list[VaultReference]:
    given = draft.service.get("api_key")
    keys = given if isinstance(given, list) else [given]
    return [key for key in keys if isinstance(key, VaultReference)]


def draft_gateway(proxy: SourceProxy, drafts: Sequence[Draft], host: Host | None) -> Draft:
    """Return a draft that holds only the variable hostctl_gateway, with its secrets and remarks."""
    gateway = Draft("gateway")
    keys = [gateway.secret(f"key{number}", key) for number, key in enumerate(proxy.api_keys, start=1)]
    if not keys:
        # The proxy passed its clients' keys on to the engines, and the gateway does not.
        keys = list({key.value: key for draft in drafts for key in _own_keys(draft)}.values())
    if host and host.gateway:
        gateway.references = []
        if proxy.port and proxy.port != host.gateway.port:
            gateway.warnings.append(f"{host.name} has one already, so clients move to its port {host.gateway.port}")
        if keys and not host.gateway.api_keys:
            gateway.refuse(f"{proxy.title} asks for a key, and the gateway of {host.name} has none; give it api_keys")
        elif keys:
            gateway.warnings.append(f"{host.name} has one already, whose api_keys stay as they are")
        return gateway
    entry: dict[str, Any] = {"port": proxy.port or USUAL_PORT, "listen": proxy.listen or _LOOPBACK}
    if proxy.listen is None:
        if keys and proxy.title == LLAMA_SWAP:
            entry["listen"] = "0.0.0.0"
        address = f"{entry['listen']}:{entry['port']}"
        gateway.warnings.append(f"the file does not say where {proxy.title} listens, so check {address}")
    if keys:
        entry["api_keys"] = {f"key{number}": key for number, key in enumerate(keys, start=1)}
    elif not _is_loopback(entry["listen"]):
        entry["open"] = True
        gateway.warnings.append(f"other machines can use it with no key, as they can {proxy.title}; see api_keys")
    gateway.host_variables["hostctl_gateway"] = entry
    return gateway


def _runs(service: Service, proxy: SourceProxy) -> bool:
    runtime = service.runtime
    if runtime is None or service.model or service.on_demand:
        return False
    program = runtime.path or runtime.image or ""
    if proxy.title == LLAMA_SWAP:
        return is_llama_swap(program)
    engine = recognise([program])
    return engine is not None and bool(recogniser_named(engine.engine).proxy_flags)


def _share_a_gpu(one: Draft, other: Draft) -> bool:
    if one.gpu_doubts and not one.service["gpus"]:
        return True
    return bool(set(one.service["gpus"]) & set(other.service["gpus"]))


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _duration(seconds: int) -> str:
    if seconds == 0:
        return "never"
    return f"{seconds // 60} min" if seconds % 60 == 0 else f"{seconds} s"
