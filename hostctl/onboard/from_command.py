"""An engine's command, as a service that belongs to no host yet."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import ENABLED, Fleet, Model, Runtime, Service
from hostctl.onboard.entries.containers import host_path
from hostctl.onboard.parsers.argv import HUB_ID, flag_value, model_of
from hostctl.onboard.parsers.found import Command, Found, Surroundings
from hostctl.onboard.parsers.launch import follow
from hostctl.onboard.parsers.unknown import plain

NAME = "the command"
_HUB_FLAGS = ("-hf", "-hfr", "--hf-repo")


def read_command(words: Sequence[str]) -> Found:
    """The words that the shell made of it; or one word, which is its whole text."""
    around = Surroundings(environ=os.environ, folder=str(Path.cwd()))
    if len(words) == 1:
        from hostctl.onboard.parsers.source import import_text

        result = import_text(words[0].replace("\r\n", "\n"), around)
    else:
        result = follow(Command(("env", *words)), around)
    found = [each for each in result.services if each.engine != "command"]
    if not found:
        raise InvalidInput(
            "that command starts no engine whose memory hostctl can predict: llama-server, vLLM or SGLang. "
            "Write it like `hostctl fit -- vllm serve MODEL --max-model-len 32768`."
        )
    if len(found) > 1:
        raise InvalidInput(f"that text starts {len(found)} servers; give them to `hostctl fit` one at a time")
    return found[0]


def service_of(source: Found) -> Service:
    found = source.meant
    image = found.container.image if found.container else None
    runtime = Runtime(name="its program", engine=found.engine, image=image, pass_args=found.args is not None)
    words = tuple(_outside(plain(word), found) for word in found.args or ())
    env = {name: plain(value) for name, value in found.env.items()}
    return Service(name=NAME, state=ENABLED, runtime=runtime, model=_model(found), args=words, env=env)


def as_in_inventory(fleet: Fleet, service: Service) -> Service:
    """With the inventory's own entry for its model, if there is one, and a host that has it."""
    wanted = service.model
    for host in fleet.hosts.values() if wanted else ():
        users = [each.model for each in host.services.values() if each.model]
        if model := next((model for model in users if wanted and _is_same(wanted, model)), None):
            return replace(service, host=host.name, model=model)
    known = (model for host in fleet.hosts.values() for model in host.models.values())
    return replace(service, model=next((model for model in known if wanted and _is_same(wanted, model)), wanted))


def _is_same(wanted: Model, known: Model) -> bool:
    if wanted.hf:
        return (wanted.hf.lower(), wanted.file) == ((known.hf or "").lower(), known.file)
    name = posixpath.basename(wanted.path or "")
    by_name = name.endswith(".gguf") and name == posixpath.basename(known.path or known.file or "")
    return wanted.path == known.path or (by_name and not os.path.exists(wanted.path or ""))  # noqa: PTH110


def _model(found: Found) -> Model | None:
    if not (named := plain(model_of(found) or "")):
        return None
    args = found.args or ()
    if found.engine == "llamacpp" and named in (flag_value(args, *_HUB_FLAGS), found.env.get("LLAMA_ARG_HF_REPO")):
        repository, _, quantization = named.partition(":")
        # llama.cpp's own default, and its way of naming a file by a part of its name.
        file = flag_value(args, "-hff", "--hf-file") or f"*{quantization or 'Q4_K_M'}*.gguf"
        return Model(name=named, hf=repository, file=file) if HUB_ID.fullmatch(repository) else None
    path = _on_the_host(named, found)
    if found.engine != "llamacpp" and HUB_ID.fullmatch(named) and not os.path.exists(path):  # noqa: PTH110
        return Model(name=named, hf=named, revision=flag_value(args, "--revision"))
    return Model(name=named, path=path)


def _outside(word: str, found: Found) -> str:
    """A projector's or a draft's path is made whole, like the model's."""
    return _on_the_host(word, found) if word.endswith(".gguf") and not word.startswith("-") else word


def _on_the_host(path: str, found: Found) -> str:
    path = (host_path(path, found.container) or path) if found.container else path
    return os.path.abspath(os.path.join(found.cwd or "", os.path.expanduser(plain(path))))  # noqa: PTH100, PTH111, PTH118
