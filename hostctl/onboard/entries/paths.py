"""Where the program and the model are: a draft's runtime and model."""

import posixpath
import re
from typing import Any

from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.engines import engine_named
from hostctl.engines.recognition import HubChoice, recogniser_named
from hostctl.onboard.entries.containers import host_path
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.argv import HUB_ID, named_model
from hostctl.onboard.parsers.imported import ImportContext, ImportedService
from hostctl.onboard.parsers.unknown import is_known

_LOCAL_FOLDER_NAMES = ("model", "models", "weights", "checkpoints", "output", "outputs")


def runtime_entry(service: ImportedService, context: ImportContext, draft: Draft) -> dict[str, Any]:
    """Return the runtime, and note in the draft if its place is a guess."""
    entry: dict[str, Any] = {"engine": service.engine}
    if container := service.container:
        entry |= {"image": container.image, "container_engine": container.engine}
        if service.args is None:
            entry["pass_args"] = False
        return entry
    program = service.program[0]
    path = _locate_program(program, service, context)
    package = recogniser_named(service.engine).pip_package
    if path is None and "/" in program:
        draft.unplaced = f"{program} is relative to a folder that the source does not name: give its full path"
        path = _placeholder(program)
    elif path is None and package:
        draft.unplaced = f"the source does not say where {program} is: pin a version in pip, or give path instead"
        return entry | {"pip": package}
    elif path is None:
        draft.unplaced = f"the source does not say where {program} is: give its full path"
        path = f"/usr/local/bin/{program}"
    if engine_named(service.engine).serves_a_model and len(service.program) == 3 and service.program[-1] == "serve":
        # In `python /path/to/SCRIPT serve`, the script is the program.
        path = _locate_program(service.program[1], service, context) or path
    return entry | {"path": path}


def model_entry(service: ImportedService, context: ImportContext, draft: Draft) -> dict[str, Any]:
    """Return the model. It is empty if hostctl cannot name it: there is none, or it lies inside the image."""
    recogniser = recogniser_named(service.engine)
    model = named_model(service)
    if model is None or "://" in model:
        return {}
    if choice := recogniser.hub_choice(service):
        return _hub_file_entry(choice)
    path = host_path(model, service.container) if service.container else _absolute(model, service)
    if recogniser.takes_repository and HUB_ID.fullmatch(model):
        # Such an engine takes `a/b` as a folder if there is one, and otherwise as a repository.
        is_folder = path is not None and service.container is None and _is_a_folder(model, path, context, draft)
        if not is_folder:
            return {"hf": model}
    if path:
        return {"path": path}
    if service.container:
        return {}
    draft.refuse(f"{model} is relative to a folder that the source does not name: give its full path")
    return {"path": _placeholder(model)}


def _locate_program(program: str, service: ImportedService, context: ImportContext) -> str | None:
    if "/" in program or not is_known(program):
        return _absolute(program, service)
    folders = service.env.get("PATH", SYSTEM_PATH).split(":")
    if context.exists:
        candidates = [posixpath.join(folder, program) for folder in folders]
        return next((path for path in candidates if context.exists(path)), None)
    # The host cannot be looked at, but a source that puts a Python environment first on PATH runs its program.
    is_environment = folders[0].startswith("/") and re.search(r"(venv|env|conda)[^:]*/bin$", folders[0])
    if is_environment and recogniser_named(service.engine).may_be_in_virtualenv:
        return posixpath.join(folders[0], program)
    return None


def _absolute(path: str, service: ImportedService) -> str | None:
    """Return the full path, or None if it depends on a folder that the source does not name."""
    if not is_known(path[:1]):
        return path  # It starts with a value that the user will be asked for.
    whole = posixpath.normpath(posixpath.join(service.cwd or "", path))
    return whole if whole.startswith("/") else None


def _placeholder(path: str) -> str:
    """It is only ever printed, for the user to correct."""
    return posixpath.normpath(f"/path/to/{path.replace('../', '')}")


def _hub_file_entry(choice: HubChoice) -> dict[str, Any]:
    if not choice.file:
        return {"hf": choice.repository, "quant": choice.quantization or "default"}
    entry = {"hf": choice.repository, "file": choice.file}
    if choice.loads_projector:
        entry["projector"] = "auto"
    return entry


def _is_a_folder(model: str, path: str, context: ImportContext, draft: Draft) -> bool:
    if context.exists:
        return context.exists(path)
    if model.partition("/")[0].lower() in _LOCAL_FOLDER_NAMES:
        draft.guesses.append(f"{model} was taken as a folder; if it is none, give the model hf")
        return True
    draft.guesses.append(f"{model} was taken as a repository; if it is none, give the model path: {path}")
    return False
