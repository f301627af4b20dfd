"""An engine's command, as a service that belongs to no host yet."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hostctl.engines import engine_named
from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import recogniser_named
from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import ENABLED, Fleet, Model, Runtime, Service
from hostctl.onboard.entries.containers import host_path
from hostctl.onboard.parsers.argv import HUB_ID, named_model
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult, SourceCommand
from hostctl.onboard.parsers.launch import follow
from hostctl.onboard.parsers.unknown import plain

NAME = "the command"


def parse_command(words: Sequence[str], context: ImportContext) -> ImportResult:
    """Return what a command starts. `words` are those that the shell made of it, or else one, its whole text."""
    if len(words) > 1:
        return follow(SourceCommand(("env", *words)), context)
    from hostctl.onboard.parsers.source import import_text

    return import_text(words[0].replace("\r\n", "\n"), context)


def read_command(words: Sequence[str]) -> ImportedService:
    """Return the one engine that a command starts, or raise InvalidInput."""
    result = parse_command(words, ImportContext(environ=os.environ, folder=str(Path.cwd())))
    servers = [service for service in result.services if engine_named(service.engine).serves_a_model]
    if not servers:
        raise InvalidInput(
            "that command starts no engine whose memory hostctl can predict: llama-server, vLLM or SGLang. "
            "Write it like `hostctl fit -- vllm serve MODEL --max-model-len 32768`."
        )
    if len(servers) > 1:
        raise InvalidInput(f"that text starts {len(servers)} servers; give them to `hostctl fit` one at a time")
    return servers[0]


def as_service(source: ImportedService) -> Service:
    """Return a service with the source's model, arguments and variables, and with no host or GPUs."""
    imported = source.intended
    image = imported.container.image if imported.container else None
    runtime = Runtime(name="its program", engine=imported.engine, image=image, pass_args=imported.args is not None)
    words = tuple(_with_full_path(plain(word), imported) for word in imported.args or ())
    env = {name: plain(value) for name, value in imported.env.items()}
    return Service(name=NAME, state=ENABLED, runtime=runtime, model=_model(imported), args=words, env=env)


def with_known_model(fleet: Fleet, service: Service) -> Service:
    """Return the service with the inventory's own entry for its model, if any, and on a host that uses that."""
    if service.model is None:
        return service
    for other in fleet.services():
        if other.model and _is_same_model(service.model, other.model):
            return replace(service, host=other.host, model=other.model)
    for host in fleet.hosts.values():
        for model in host.models.values():
            if _is_same_model(service.model, model):
                return replace(service, model=model)
    return service


def _is_same_model(wanted: Model, known: Model) -> bool:
    if wanted.hf:
        return wanted.hf.lower() == (known.hf or "").lower() and wanted.file == known.file
    if wanted.path == known.path:
        return True
    # A GGUF that is not on this machine is taken to be the inventory's file of the same name.
    name = posixpath.basename(wanted.path or "")
    has_same_name = name.endswith(".gguf") and name == posixpath.basename(known.path or known.file or "")
    return has_same_name and not _exists(wanted.path or "")


def _model(imported: ImportedService) -> Model | None:
    recogniser = recogniser_named(imported.engine)
    name = plain(named_model(imported) or "")
    if not name:
        return None
    if choice := recogniser.hub_choice(imported):
        if not HUB_ID.fullmatch(choice.repository):
            return None
        return Model(name=plain(choice.named), hf=choice.repository, file=choice.file or choice.file_pattern)
    path = _path_on_host(name, imported)
    if recogniser.takes_repository and HUB_ID.fullmatch(name) and not _exists(path):
        return Model(name=name, hf=name, revision=flag_value(imported.args or (), "--revision"))
    return Model(name=name, path=path)


def _with_full_path(word: str, imported: ImportedService) -> str:
    """Make the path of a projector or a draft whole, like the model's. Any other word stays as it is."""
    if word.endswith(".gguf") and not word.startswith("-"):
        return _path_on_host(word, imported)
    return word


def _path_on_host(path: str, imported: ImportedService) -> str:
    if imported.container:
        path = host_path(path, imported.container) or path
    return posixpath.abspath(posixpath.join(imported.cwd or "", posixpath.expanduser(plain(path))))


def _exists(path: str) -> bool:
    # Unlike Path.exists, this does not raise for a name that is too long or a folder that cannot be entered.
    return posixpath.exists(path)
