"""Finds a service's models wherever they are, and reads their headers: on a host, on this machine or on the hub."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hostctl.agent.protocol import Json
from hostctl.check.rules.evidence import found_on
from hostctl.engines import engine_of
from hostctl.engines.memory import other_models
from hostctl.engines.models import model_path
from hostctl.errors import HostctlError
from hostctl.folders import hugging_face_folder
from hostctl.history.measurements import header_here
from hostctl.inventory.model.fleet import MAIN_MODEL, Fleet, Host, Model, Service


def with_headers(fleet: Fleet, service: Service, *, offline: bool) -> Service:
    if service.model is None or not engine_of(service).serves_a_model:
        return service
    hosts = [fleet.hosts[service.host]] if service.host else list(fleet.hosts.values())
    models = {MAIN_MODEL: service.model, **{name: _named(name) for name in other_models(service)}}
    known = {name: header for name, header in service.evidence.headers.items() if "problem" not in header}
    headers = {name: known.get(name) or _header(model, hosts, offline=offline) for name, model in models.items()}
    return replace(service, evidence=replace(service.evidence, headers=headers))


def _named(word: str) -> Model:
    is_repository = word.count("/") == 1 and word[0].isalnum() and not word.endswith(".gguf")
    return Model(hf=word) if is_repository else Model(path=word)


def _header(model: Model, hosts: list[Host], *, offline: bool) -> Json:
    """The first copy that is there decides, even if it is damaged."""
    problems = []
    for header in _copies(model, hosts, offline=offline):
        if "problem" not in header or header.get("damaged"):
            return header
        problems.append(header["problem"])
    return {"problem": "; ".join([*problems, f"{model.path or model.hf} is not on this machine"])}


def _copies(model: Model, hosts: list[Host], *, offline: bool) -> Iterator[Json]:
    places = [model_path(model, host) for host in hosts] if model.hf else []
    yield from filter(None, map(header_here, dict.fromkeys([model.path or _in_own_cache(model), *places])))
    if offline:
        return
    # A repository that no host is known to have is asked of the hub alone.
    if model.path or len(hosts) == 1:
        yield from _on_hosts(model, hosts)
    if model.hf:
        from hostctl.fit.hub_files import header_on_hub

        endpoint = next(filter(None, (host.settings.hf_endpoint for host in hosts)), None)
        yield found_on("the hub", header_on_hub(model, endpoint))


def _on_hosts(model: Model, hosts: list[Host]) -> Iterator[Json]:
    from hostctl.transport.ssh import call_all

    remote = [host for host in hosts if host.connection.kind != "local"]
    for name, reply in call_all(remote, "headers", lambda host: {"paths": [model_path(model, host)]}).items():
        if isinstance(reply, HostctlError):
            yield {"problem": f"{name} could not be asked ({str(reply).partition('. ')[0].rstrip('.')})"}
            continue
        (header,) = reply["headers"].values()
        yield from [found_on(name, header)] * (not (model.hf and header.get("absent")))


def _in_own_cache(model: Model) -> str:
    """Where a repository's model would be in this user's Hugging Face cache."""
    hub = os.environ.get("HF_HUB_CACHE") or hugging_face_folder() / "hub"
    folder, revision = Path(hub, f"models--{model.hf}".replace("/", "--")), model.revision or "main"
    with suppress(OSError, ValueError):
        revision = (folder / "refs" / revision).read_text().strip()
    return str(folder / "snapshots" / revision / (model.file or ""))
