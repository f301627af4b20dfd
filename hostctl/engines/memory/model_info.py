"""What is known of a model: from its files' headers where they were read, else from the inventory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hostctl.engines.memory.config_shape import flattened, shape_from_config
from hostctl.engines.memory.estimate import MIB
from hostctl.engines.memory.gguf_shape import shape_from_gguf
from hostctl.engines.memory.shape import Shape, UnknownShape


@dataclass(frozen=True)
class Facts:
    shape: Shape | None = None
    size: int | None = None
    """Of the weights, in bytes."""
    tensors: Mapping[str, int] = field(default_factory=dict)
    """Bytes by tensor for a GGUF, and by part for a checkpoint. Empty where only the size is known."""
    format: str | None = None
    stated_format: str | None = None
    """What the inventory says, where `format` is what the files say."""
    config: Mapping[str, Any] = field(default_factory=dict)
    foreign_types: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """Why the shape or the size is unknown."""


def facts_from(
    header: Mapping[str, Any] | None, *, size_mib: int | None = None, shape: Mapping[str, Any] | None = None
) -> Facts:
    """`header` is as node/headers/model.py describes a model, with its `source`; or has the `problem` in its place."""
    problem = (header or {}).get("problem")
    header = header if header and not problem else {}
    is_gguf, source = header.get("kind") == "gguf", header.get("source")
    sources, gaps, found = [f"no header was read: {problem}"] if problem else [], [], None
    if header:
        found, gap = _shape(shape_from_gguf if is_gguf else shape_from_config, header["keys"])
        sources += [f"the shape is from {source}"] if found else []
        gaps += [f"the cache, since in {source} {gap}"] if gap else []
    if found is None and shape:
        found, gap = _shape(shape_from_config, shape)
        sources += ["the shape is the inventory's"] if found else []
        gaps = [f"the cache, since in the model's `shape` {gap}"] if gap else []
    elif not header:
        gaps.append("the cache, since the model's files were not read and it has no `shape`")

    size = sum(header.get("tensors", {}).values()) or None
    if size is None and size_mib:
        size = size_mib * MIB
        sources.append("the size is the inventory's")
    elif size is None:
        gaps.append("the weights, since no file of them was read and the model has no `size`")
    config = flattened(shape or {}) if is_gguf or not header else flattened(header["keys"])
    return Facts(
        shape=found,
        size=size,
        tensors=header.get("tensors", {}),
        format="gguf" if is_gguf else _checkpoint_format(config) if header else None,
        config=config,
        foreign_types=tuple(header.get("foreign_types", ())),
        sources=tuple(sources),
        gaps=tuple(gaps),
    )


def quantization_of(config: Mapping[str, Any]) -> Mapping[str, Any]:
    given = config.get("quantization_config")
    return given if isinstance(given, Mapping) else {}


def _shape(reader: Callable[[Mapping[str, Any]], Shape], keys: Mapping[str, Any]) -> tuple[Shape | None, str | None]:
    try:
        return reader(keys), None
    except UnknownShape as gap:
        return None, str(gap)


def _checkpoint_format(config: Mapping[str, Any]) -> str:
    """`safetensors` is a quantisation that has no name in the inventory."""
    if not (quantization := quantization_of(config)):
        return "bf16"
    said = " ".join(str(quantization.get(key)) for key in ("quant_method", "quant_algo", "format")).lower()
    marks = {"nvfp4": "nvfp4", "awq": "awq", "gptq": "gptq", "fp8": "fp8", "float-quantized": "fp8"}
    return next((name for mark, name in marks.items() if mark in said), "safetensors")
