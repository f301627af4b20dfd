"""Which of a repository's files make up a model. Nothing here does I/O."""

import difflib
import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.headers.model import all_parts
from hostctl.agent.messages.artifacts import HubModel

DEFAULT_QUANT = "default"
_USUAL_QUANTS = ("Q4_K_M", "Q8_0")
# A GGUF with one of these in its name goes with a model, and is not one.
_COMPANION_MARKS = ("mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-")
# Beside safetensors, these are the same weights for other programs. Any other .bin or .pt may be a part of the model.
_SPARE_WEIGHTS = (
    "original/", "metal/", "onnx/", "openvino/", "coreml/", "pytorch_model*.bin", "pytorch_model.bin.index.json",
    "consolidated*.pth", "*.gguf", "*.onnx", "*.onnx_data", "*.h5", "*.msgpack", "*.ot", "*.tflite",
)  # fmt: skip
_MOST_GGUFS_LISTED = 10


@frozen
class ChosenFiles:
    names: list[str]
    """All of them, with the model's own file first."""
    file: str | None = None
    """None for a whole repository."""
    projector: str | None = None


def choose_files(model: HubModel, available: Collection[str]) -> ChosenFiles:
    """Return the model's files among those of its repository, or raise AgentError."""
    if not available:
        raise AgentError(f"{model.repository} is empty at revision {model.revision}. Check `hf` and `revision`.")
    file = model.file
    projector = model.projector
    if model.quant:
        file = choose_quant(model.quant, available)
        if file is None:
            raise AgentError(f"{model.repository} has no GGUF for the quant {model.quant}. {_list_ggufs(available)}")
    if file and model.chooses_projector:
        projector = choose_projector(file, available)
    names = all_parts(file) if file else _whole_repository(model, available)
    if projector:
        names.append(projector)
    for name in [*names, model.checksums]:
        if name and name not in available:
            raise _missing_file(model, name, set(available) - set(names))
    for pattern in model.extra_files:
        matches = [name for name in available if _matches(name, [pattern])]
        if not matches:
            raise _missing_file(model, pattern, set(available))
        names += matches
    return ChosenFiles(list(dict.fromkeys(names)), file, projector)


def choose_quant(quant: str, available: Iterable[str]) -> str | None:
    """Return the GGUF that `-hf REPO:QUANT` would load: the first whose path has the quant before a dot or a dash."""
    models = _gguf_models(available)
    is_default = quant.lower() == DEFAULT_QUANT
    for tag in _USUAL_QUANTS if is_default else [quant]:
        for name in models:
            if re.search(re.escape(tag) + "[.-]", name, re.IGNORECASE):
                return name
    if is_default and models:
        return models[0]
    return None


def choose_projector(file: str, available: Iterable[str]) -> str | None:
    """Return the projector in the nearest folder at or above the model's, and of those the nearest in precision."""
    folders = list(PurePosixPath(file).parents)
    projectors = [
        name
        for name in sorted(available)
        if name.endswith(".gguf") and "mmproj" in name and PurePosixPath(name).parent in folders
    ]

    def distance(name: str) -> tuple[int, int]:
        return folders.index(PurePosixPath(name).parent), abs(_bits(name) - _bits(file))

    return min(projectors, key=distance, default=None)


def _bits(name: str) -> int:
    """Return the first number in the last word of a GGUF's name: 4 for Q4_K_M, and 16 for BF16."""
    stem = re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", name)
    number = re.search(r"[-.][A-Za-z_]*(\d+)\w*$", stem)
    return int(number[1]) if number else 0


def _gguf_models(available: Iterable[str]) -> list[str]:
    """Return the GGUFs that are a model or the first part of one, in the hub's order."""
    models = []
    for name in sorted(available):
        is_companion = any(mark in PurePosixPath(name).name for mark in _COMPANION_MARKS)
        if name.endswith(".gguf") and not is_companion and all_parts(name)[0] == name:
            models.append(name)
    return models


def _whole_repository(model: HubModel, available: Collection[str]) -> list[str]:
    names = [name for name in available if not _matches(name, model.exclude)]
    if not names:
        raise AgentError(f"`exclude` leaves no file of {model.repository}. Correct its patterns.")
    safetensors = [name for name in names if name.endswith(".safetensors")]
    if any("/" not in name for name in safetensors):
        return [name for name in names if not _matches(name, _SPARE_WEIGHTS)]
    if not safetensors and any(name.endswith(".gguf") for name in names):
        raise AgentError(
            f"{model.repository} holds GGUF files. Choose one with `quant` or `file`. {_list_ggufs(names)}"
        )
    return names


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """As for `hf download`, a `*` also matches slashes, and a pattern that ends in a slash means a whole folder."""
    return any(fnmatchcase(name, pattern + "*" if pattern.endswith("/") else pattern) for pattern in patterns)


def _list_ggufs(available: Iterable[str]) -> str:
    models = _gguf_models(available)
    if not models:
        return "It has no GGUF model at all."
    more = len(models) - _MOST_GGUFS_LISTED
    ending = f" and {more} more." if more > 0 else "."
    return f"It has {', '.join(models[:_MOST_GGUFS_LISTED])}{ending}"


def _missing_file(model: HubModel, name: str, others: set[str]) -> AgentError:
    advice = "Check the names in the model's entry, and its `revision`."
    if nearest := difflib.get_close_matches(name, others, n=1):
        advice = f"Did you mean {nearest[0]}?"
    return AgentError(f"{model.repository} has no {name} at revision {model.revision}. {advice}")
