"""Finds a service's models wherever they are, and reads their headers: on this machine, on a host or on the hub."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hostctl.agent.messages.headers import (
    READ_HEADER,
    HeaderProblem,
    HeaderReport,
    HeaderRequest,
    ModelHeader,
    is_absent,
    is_damaged,
)
from hostctl.check.rules.evidence import found_on
from hostctl.engines import engine_of
from hostctl.engines.memory import other_models
from hostctl.engines.models import model_path
from hostctl.errors import HostctlError
from hostctl.folders import hugging_face_folder
from hostctl.history.measurements import read_local_header
from hostctl.inventory.model.fleet import DRAFT, MAIN_MODEL, PROJECTOR, Fleet, Host, Model, Service


def with_headers(fleet: Fleet, service: Service, *, offline: bool) -> Service:
    """Return the service with a report on each of its models. With `offline`, only this machine is searched."""
    if service.model is None or not engine_of(service).serves_a_model:
        return service
    hosts = [fleet.hosts[service.host]] if service.host else list(fleet.hosts.values())
    models = {MAIN_MODEL: service.model, **{name: _parse_model(name) for name in other_models(service)}}
    if service.draft:
        models[DRAFT] = service.draft
    if service.model.hf and (service.model.projector or service.model.quant):
        models[PROJECTOR] = service.model
    headers: dict[str, HeaderReport] = {}
    for name, model in models.items():
        known = service.evidence.headers.get(name)
        if isinstance(known, ModelHeader):
            headers[name] = known
        elif name != PROJECTOR:
            headers[name] = _find_header(model, hosts, offline=offline)
        elif not offline:
            headers[name] = _read_on_hub(model, hosts, projector=True)
    return replace(service, evidence=replace(service.evidence, headers=headers))


def _parse_model(word: str) -> Model:
    """Return the model that a flag's value names, which is a repository or a path."""
    is_repository = word.count("/") == 1 and word[0].isalnum() and not word.endswith(".gguf")
    return Model(hf=word) if is_repository else Model(path=word)


def _find_header(model: Model, hosts: list[Host], *, offline: bool) -> HeaderReport:
    """Return the report on the first copy that can be read, even if it is damaged; or else all that went wrong."""
    problems = []
    for report in _read_copies(model, hosts, offline=offline):
        if isinstance(report, ModelHeader) or is_damaged(report):
            return report
        problems.append(report.message)
    problems.append(f"{model.path or model.hf} is not on this machine")
    return HeaderProblem("; ".join(problems))


def _read_copies(model: Model, hosts: list[Host], *, offline: bool) -> Iterator[HeaderReport]:
    """Yield a report on each copy, nearest first. A place is not tried until those before it have been used up."""
    yield from _read_here(model, hosts)
    if offline:
        return
    # A repository that no host is known to have is asked of the hub alone.
    if model.path or len(hosts) == 1:
        yield from _read_on_hosts(model, hosts)
    if model.hf:
        yield _read_on_hub(model, hosts)


def _read_on_hub(model: Model, hosts: list[Host], *, projector: bool = False) -> HeaderReport:
    from hostctl.fit.hub_files import read_hub_header  # It is slow to import, and often not needed.

    endpoint = next((host.settings.hf_endpoint for host in hosts if host.settings.hf_endpoint), None)
    return found_on("the hub", read_hub_header(model, endpoint, projector=projector))


def _read_here(model: Model, hosts: list[Host]) -> Iterator[HeaderReport]:
    # Only the hub's list says for certain which file a quant means.
    paths = [] if model.quant else [model.path or _path_in_own_cache(model)]
    if model.hf:
        # This machine may be one of the hosts, or share a cache with them.
        paths += [model_path(model, host) for host in hosts]
    for path in dict.fromkeys(paths):
        report = read_local_header(path)
        if report:
            yield report


def _read_on_hosts(model: Model, hosts: list[Host]) -> Iterator[HeaderReport]:
    from hostctl.transport.calls import ask_all  # It is slow to import, and often not needed.

    remote = [host for host in hosts if host.connection.kind != "local"]
    replies = ask_all(remote, READ_HEADER, lambda host: HeaderRequest(model_path(model, host)))
    for name, reply in replies.items():
        if isinstance(reply, HostctlError):
            cause = reply.failures[0].summary if reply.failures else str(reply)
            yield HeaderProblem(f"{name} could not be asked ({cause.rstrip('.')})")
        elif model.hf and is_absent(reply.report):
            continue  # It is no problem that a host has not downloaded the model yet.
        else:
            yield found_on(name, reply.report)


def _path_in_own_cache(model: Model) -> str:
    """Return where a repository's model would be in this user's Hugging Face cache."""
    cache = os.environ.get("HF_HUB_CACHE") or hugging_face_folder() / "hub"
    folder = Path(cache, f"models--{model.hf}".replace("/", "--"))
    revision = model.revision or "main"
    with suppress(OSError, ValueError):
        revision = (folder / "refs" / revision).read_text().strip()
    return str(folder / "snapshots" / revision / (model.file or ""))
