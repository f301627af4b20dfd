"""What is known of a model: from its files' headers where they were read, else from the inventory."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.headers import HeaderProblem, HeaderReport, ModelHeader
from hostctl.engines.memory.config_shape import flatten_config, shape_from_config
from hostctl.engines.memory.estimate import MIB
from hostctl.engines.memory.gguf_shape import shape_from_gguf
from hostctl.engines.memory.shape import Shape, UnknownShape

# A word in a checkpoint's `quantization_config`, and the inventory's name for that format. The first match decides.
_FORMAT_BY_WORD = {"nvfp4": "nvfp4", "awq": "awq", "gptq": "gptq", "fp8": "fp8", "float-quantized": "fp8"}


@frozen
class ModelInfo:
    shape: Shape | None = None
    size: int | None = None
    """Of the weights, in bytes."""
    tensors: Mapping[str, int] = field(default_factory=dict)
    """Bytes by tensor for a GGUF, and by part for a checkpoint. Empty where only the size is known."""
    architecture: str | None = None
    """What a GGUF's header calls it."""
    format: str | None = None
    stated_format: str | None = None
    """What the inventory says, where `format` is what the files say."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """A checkpoint's `config.json`, or else the inventory's `shape`."""
    foreign_types: tuple[int, ...] = ()
    sources: tuple[str, ...] = ()
    """Where the figures come from, in words for the user."""
    gaps: tuple[str, ...] = ()
    """Why the shape or the size is unknown."""


@frozen
class _ShapeSearch:
    """A shape and its source, or else the reason that there is none."""

    shape: Shape | None = None
    sources: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()


def build_model_info(
    report: HeaderReport | None, *, size_mib: int | None = None, shape: Mapping[str, Any] | None = None
) -> ModelInfo:
    """Combine a model's header with the inventory's `size` and `shape`, which fill in what the header does not give."""
    header = report if isinstance(report, ModelHeader) else None
    sources = []
    if isinstance(report, HeaderProblem):
        sources.append(f"no header was read: {report.message}")

    search = _find_shape(header, shape)
    sources += search.sources
    gaps = list(search.gaps)

    tensors = header.tensors if header else {}
    size = sum(tensors.values()) or None
    if size is None and size_mib:
        size = size_mib * MIB
        sources.append("the size is the inventory's")
    elif size is None:
        gaps.append("the weights, since no file of them was read and the model has no `size`")

    config = flatten_config(shape or {})
    if header and header.kind == "safetensors":
        config = flatten_config(header.keys)
    return ModelInfo(
        shape=search.shape,
        size=size,
        tensors=tensors,
        architecture=header.keys.get("general.architecture") if header and header.kind == "gguf" else None,
        format=_file_format(header, config) if header else None,
        config=config,
        foreign_types=header.foreign_types if header else (),
        sources=tuple(sources),
        gaps=tuple(gaps),
    )


def quantization_config(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return that part of a `config.json`. It is empty for a model that is not quantised."""
    section = config.get("quantization_config")
    return section if isinstance(section, Mapping) else {}


def _find_shape(header: ModelHeader | None, stated: Mapping[str, Any] | None) -> _ShapeSearch:
    gap = "the model's files were not read and it has no `shape`"
    if header:
        read_shape = shape_from_gguf if header.kind == "gguf" else shape_from_config
        try:
            return _ShapeSearch(read_shape(header.keys), sources=(f"the shape is from {header.source}",))
        except UnknownShape as error:
            gap = f"in {header.source} {error}"
    if stated:
        try:
            return _ShapeSearch(shape_from_config(stated), sources=("the shape is the inventory's",))
        except UnknownShape as error:
            gap = f"in the model's `shape` {error}"
    return _ShapeSearch(gaps=(f"the cache, since {gap}",))


def _file_format(header: ModelHeader, config: Mapping[str, Any]) -> str:
    """Return the inventory's name for the format, or `safetensors` for a quantisation that has none."""
    if header.kind == "gguf":
        return "gguf"
    quantization = quantization_config(config)
    if not quantization:
        return "bf16"
    description = " ".join(str(quantization.get(key)) for key in ("quant_method", "quant_algo", "format")).lower()
    for word, name in _FORMAT_BY_WORD.items():
        if word in description:
            return name
    return "safetensors"
