"""What a person calls a model, and its quantisation, as far as its entry says."""

import re
from pathlib import PurePosixPath

from hostctl.inventory.model.fleet import Model

_QUANT = re.compile(
    r"(?<![a-z0-9])(?:UD-)?"
    r"(?:[IT]?Q\d(?:_[a-z0-9]{1,2}){1,2}|B?F16|F32|(?:MX|NV|ROCM)?FP(?:4|8|16)|INT[48]|W\d+A\d+|AWQ|GPTQ)"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)
_FILE_ENDING = re.compile(r"(-\d{5}-of-\d{5})?\.gguf$|[-_.]GGUF$", re.IGNORECASE)
_CACHED_REPOSITORY = re.compile(r"/models--[^/]+?--([^/]+)/snapshots/[^/]+/?$")


def describe_model(model: Model) -> str:
    """Return its name and its quantisation, like `Qwen3-8B Q4_K_M`. What the name has already is not said twice."""
    name = source_name(model)
    quant = find_quant(model)
    if quant is None:
        return name
    name = re.sub(f"[-_.]{re.escape(quant)}$", "", name, flags=re.IGNORECASE)
    if quant in name.upper():
        return name
    return f"{name} {quant}"


def find_quant(model: Model) -> str | None:
    """Return its quantisation in capitals: as declared, or else as its file or repository is named."""
    if model.quant and model.quant != "default":
        return model.quant.upper()
    for name in (model.file or "", source_name(model)):
        if found := _QUANT.findall(name):
            return str(found[-1]).upper()
    if model.format and model.format != "gguf":
        return model.format.upper()
    return None


def source_name(model: Model) -> str:
    """Return the last part of its repository or path."""
    source = model.hf or model.path or model.name
    if cached := _CACHED_REPOSITORY.search(source):
        source = cached[1]
    return _FILE_ENDING.sub("", PurePosixPath(source).name) or model.name
