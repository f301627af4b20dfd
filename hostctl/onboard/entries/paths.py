"""Where the program and the model are: a draft's runtime and model."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.onboard.entries.containers import host_path
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.argv import HUB_ID, model_of
from hostctl.onboard.parsers.found import Found, Surroundings
from hostctl.onboard.parsers.unknown import is_known


def runtime_for(found: Found, around: Surroundings, draft: Draft) -> dict[str, Any]:
    if container := found.container:
        opaque = {"pass_args": False} if found.args is None else {}
        return {"engine": found.engine, "image": container.image, "container_engine": container.engine} | opaque
    program = found.program[0]
    path = _located(program, found, around)
    if path is None and "/" not in program and found.engine in ("vllm", "sglang"):
        draft.unplaced = f"the source does not say where {program} is: pin a version in pip, or give path instead"
        return {"engine": found.engine, "pip": found.engine}
    if path is None:
        path = _placeholder(program, draft) if "/" in program else _usual_place(program, draft)
    if found.engine != "command" and len(found.program) == 3 and found.program[-1] == "serve":
        path = _located(found.program[1], found, around) or path  # python /path/to/vllm serve
    return {"engine": found.engine, "path": path}


def _located(program: str, found: Found, around: Surroundings) -> str | None:
    if "/" in program or not is_known(program):
        return _absolute(program, found)
    folders = found.env.get("PATH", SYSTEM_PATH).split(":")
    if around.exists:
        return next((path for folder in folders if around.exists(path := posixpath.join(folder, program))), None)
    is_environment = re.search(r"(venv|env|conda)[^:]*/bin$", folders[0]) and found.engine != "llamacpp"
    return posixpath.join(folders[0], program) if is_environment and folders[0].startswith("/") else None


def _absolute(path: str, found: Found) -> str | None:
    whole = posixpath.normpath(posixpath.join(found.cwd or "", path))
    return path if not is_known(path[:1]) else whole if whole.startswith("/") else None


def _usual_place(program: str, draft: Draft) -> str:
    draft.unplaced = f"the source does not say where {program} is: check the runtime's path"
    return f"/usr/local/bin/{program}"


def _placeholder(path: str, draft: Draft) -> str:
    draft.guesses.append(f"{path} is relative to a folder that the source does not name: correct /path/to")
    return posixpath.normpath(f"/path/to/{path.replace('../', '')}")


def model_for(found: Found, taken: Mapping[str, list[str]], around: Surroundings, draft: Draft) -> dict[str, Any]:
    """Empty if hostctl cannot name the model: there is none, or it lies inside the image."""
    model = model_of(found)
    if model is None or "://" in model:
        return {}
    if found.engine == "llamacpp" and ("hf-repo" in taken or model == found.env.get("LLAMA_ARG_HF_REPO")):
        repository, _, quantization = "".join(taken.get("hf-repo", [model])[:1]).partition(":")
        if file := "".join(taken.get("hf-file", [])[:1]) or found.env.get("LLAMA_ARG_HF_FILE"):
            return {"hf": repository, "file": file}
        if around.exists:
            return {}  # On its own host it has the file already, in a cache that only llama.cpp knows.
        draft.guesses.append(f"give the model a file: the name of the {quantization or 'GGUF'} file in {repository}")
        return {"hf": repository}
    path = host_path(model, found.container) if found.container else _absolute(model, found)
    if found.engine != "llamacpp" and HUB_ID.fullmatch(model) and not _is_a_folder(model, path, found, around, draft):
        return {"hf": model} | ({"revision": taken["revision"][0]} if taken.get("revision") else {})
    if found.container:
        return {"path": path} if path else {}
    return {"path": path or _placeholder(model, draft)}


def _is_a_folder(model: str, path: str | None, found: Found, around: Surroundings, draft: Draft) -> bool:
    """The engines take `a/b` as a folder if there is one, and otherwise as a repository."""
    if path is None or found.container:
        return False
    if around.exists:
        return around.exists(path)
    looks_local = model.partition("/")[0].lower() in ("model", "models", "weights", "checkpoints", "output", "outputs")
    taken_as, other = ("a folder", "hf") if looks_local else ("a repository", f"path: {path}")
    draft.guesses.append(f"{model} was taken as {taken_as}; if it is none, give the model {other}")
    return looks_local


def hub_cache(found: Found, home: str | None) -> str | None:
    """The folder on the host where the engine keeps what it downloads from Hugging Face."""
    home = "/root" if found.container else home
    cache = found.env.get("HF_HOME") or (home and f"{home}/.cache/huggingface")
    cache = host_path(cache, found.container) if cache and found.container else cache
    return cache.rstrip("/") if cache and cache.startswith("/") and is_known(cache) else None
