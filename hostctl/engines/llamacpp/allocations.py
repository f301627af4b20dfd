"""What llama.cpp allocates for one model: a sum of fixed buffers, each on the device that its layer was given.

A device is the index of a GPU, or None for the host. Sizes are in bytes.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

from hostctl.engines.llamacpp.coverage import INPUT_TENSOR
from hostctl.engines.llamacpp.settings import CELL_PADDING, ServerSettings, TensorOverride
from hostctl.engines.memory.estimate import COMPUTE, KV_CACHE, MIB, STATE, WEIGHTS, Need, round_up
from hostctl.engines.memory.model_info import ModelInfo
from hostctl.engines.memory.shape import Attention, Layer, Shape

# A graph takes this much beside its mask or its logits. Both figures were fitted to logs.
GRAPH_BYTES = 50 * MIB
USUAL_FEED_FORWARD_PER_HIDDEN = 3.5
# A batch is run on the GPU even where its tensors are on the host, so the graph has room for the largest of
# them, and half as much again up to this.
MOST_UPLOAD_SLACK_BYTES = 72 * MIB
# Across GPUs, each holds several copies of the graph's inputs.
PIPELINE_COPIES = 4
SMALLEST_EMBEDDING_BYTES = 18 / 32
BLOCK = re.compile(r"blk\.(\d{1,6})\.")

Tensors = tuple[tuple[str, int], ...]
"""Each tensor's name and size."""


def allocate(model: ModelInfo, settings: ServerSettings) -> tuple[list[Need], Need]:
    """Return what each GPU holds, and what the host does. The runtime's own overhead is not included."""
    gpus = [Need() for _ in settings.split]
    host = Need()
    needs: dict[int | None, Need] = {None: host, **dict(enumerate(gpus))}
    devices = _layer_devices(_block_count(model) or 1, settings)

    if weights_are_known(model, settings):
        for device, size in _weights_by_device(model, settings, devices):
            needs[device].add_bytes(WEIGHTS, size)
    if model.shape:
        for layer, device in zip(model.shape.layers, devices, strict=False):
            holder = needs[device] if settings.cache_on_gpu else host
            holder.include(_cache_and_state(layer, model.shape, settings))

    used = {device for device in devices if device is not None} or {0}
    for device, need in enumerate(gpus):
        compute = None
        if model.shape:
            compute = compute_bytes(model.shape, settings, has_output=device == max(used), across_gpus=len(used) > 1)
        if compute and device in used:
            need.add_bytes(COMPUTE, compute)
        if compute and device == min(used) and not settings.reserves_all_logits:
            need.add_bytes(COMPUTE, _uploaded_bytes(model, settings, devices))
        if not compute or not settings.context:
            need.unknown.add(COMPUTE)
        need.unknown |= _unknown_parts(model, settings)
    return gpus, host


def cache_bytes(attention: Attention, shape: Shape, settings: ServerSettings) -> float:
    """Return the size of one layer's KV cache."""
    cells = settings.cells
    if attention.window and not settings.swa_full:
        sequences = settings.slots if settings.slots_share_cache else 1
        reach = attention.window * sequences + settings.tokens_at_once
        cells = round_up(min(cells, reach), CELL_PADDING)
    value_dim = shape.latent_rank if shape.latent_rank and settings.latent_has_values else attention.value_dim
    row = attention.kv_heads * (attention.key_dim * settings.key_bytes + value_dim * settings.value_bytes)
    return cells * settings.streams * row


def compute_bytes(
    shape: Shape, settings: ServerSettings, *, has_output: bool = True, across_gpus: bool = False
) -> float | None:
    """Return the size of one GPU's compute buffer, or None if the shape lacks a figure that it depends on.

    Attention's working memory and the logits reuse one buffer, so it is the larger of the two.
    """
    if not shape.hidden or not shape.vocabulary or not (settings.flash_attention or shape.heads):
        return None
    tokens = settings.tokens_at_once
    copies = PIPELINE_COPIES if across_gpus else 1
    has_attention = any(layer.attention for layer in shape.layers)
    mask_elements = tokens * settings.cells if has_attention else 0
    attention: float
    if not settings.flash_attention:
        attention = mask_elements * 4 * ((shape.heads or 0) + copies) + GRAPH_BYTES
    elif settings.reserves_all_logits:
        attention = mask_elements * (4 * copies + 2) + GRAPH_BYTES
    else:
        attention = mask_elements * 2 * copies + tokens * _activations(shape, shape.hidden) * 4
    if has_output and settings.reserves_all_logits:
        logits = tokens * (shape.vocabulary + shape.hidden) * 4
        return max(attention, logits)
    return attention


def expanded_cache_bytes(shape: Shape, settings: ServerSettings) -> float:
    """Return the size of the 16-bit copy of one layer's quantised cache, which flash attention works on."""
    layer = shape.full_attention
    if layer is None or not settings.flash_attention:
        return 0
    dims = 0
    if settings.key_bytes < 2:
        dims += layer.key_dim
    if settings.value_bytes < 2:
        dims += layer.value_dim
    return settings.cells * settings.streams * layer.kv_heads * dims * 2 * 1.05


def _activations(shape: Shape, hidden: int) -> float:
    """Return how many values the graph keeps for each token, at the widest point of a layer."""
    feed_forward = shape.feed_forward or hidden * USUAL_FEED_FORWARD_PER_HIDDEN / max(1, shape.experts_used)
    while_widening = 3 * feed_forward * max(1, shape.experts_used)
    while_mixing_experts = 3 * feed_forward + 2 * shape.experts_used * hidden
    values = 4 * hidden + max(while_widening, while_mixing_experts)
    if shape.experts_used:
        values += max((layer.state.conv_width for layer in shape.layers if layer.state), default=0)
    return values


def _uploaded_bytes(model: ModelInfo, settings: ServerSettings, devices: Sequence[int | None]) -> float:
    """Return the room in the graph for what stays on the host: a layer's largest weights, or its cache."""
    weights = 0.0
    if settings.overrides or None in devices:
        largest = _largest_on_host(tuple(model.tensors.items()), settings.overrides, tuple(devices))
        weights = largest + min(largest / 2, MOST_UPLOAD_SLACK_BYTES)
    shape = model.shape
    if shape and shape.full_attention and not settings.cache_on_gpu:
        return max(weights, cache_bytes(shape.full_attention, shape, settings))
    return weights


def _cache_and_state(layer: Layer, shape: Shape, settings: ServerSettings) -> Need:
    need = Need()
    if layer.attention:
        need.add_bytes(KV_CACHE, cache_bytes(layer.attention, shape, settings))
    if layer.state:
        elements = layer.state.conv_width * layer.state.conv_steps + layer.state.ssm
        need.add_bytes(STATE, elements * 4 * settings.slots * (1 + settings.rollback_copies))
    return need


def _block_count(model: ModelInfo) -> int:
    if model.shape:
        return len(model.shape.layers) + model.shape.mtp_layers
    return len({match[1] for match in map(BLOCK.match, model.tensors) if match})


def _layer_devices(blocks: int, settings: ServerSettings) -> list[int | None]:
    """Return the device of each block, and then of the output layer. The last layers go to the GPUs first."""
    layers = blocks + 1
    on_gpus = layers if settings.gpu_layers is None else min(layers, settings.gpu_layers)
    bounds = [part / sum(settings.split) for part in accumulate(settings.split)]
    return [None] * (layers - on_gpus) + [bisect_right(bounds, index / on_gpus) for index in range(on_gpus)]


def weights_are_known(model: ModelInfo, settings: ServerSettings) -> bool:
    """Whether enough is known of the model to say which of its weights go to which device."""
    if not model.size:
        return False
    if model.tensors:
        return True
    if settings.overrides:
        return False
    return settings.gpu_layers is None or _block_count(model) > 0


def _unknown_parts(model: ModelInfo, settings: ServerSettings) -> set[str]:
    unknown = set()
    if not weights_are_known(model, settings):
        unknown.add(WEIGHTS)
    if model.shape is None:
        unknown |= {KV_CACHE, STATE}
    elif not settings.context:
        unknown.add(KV_CACHE)
    return unknown


def _weights_by_device(
    model: ModelInfo, settings: ServerSettings, devices: Sequence[int | None]
) -> Iterable[tuple[int | None, float]]:
    if model.tensors:
        loaded_blocks = len(model.shape.layers) if model.shape and not settings.loads_mtp else len(devices)
        return _place_tensors(tuple(model.tensors.items()), loaded_blocks, settings.overrides, tuple(devices))
    size = model.size or 0
    shape = model.shape
    if shape is None:
        return [(device, size * part / sum(settings.split)) for device, part in enumerate(settings.split)]
    elements = 0 if shape.tied_embedding else (shape.vocabulary or 0) * (shape.hidden or 0)
    embedding = min(elements * SMALLEST_EMBEDDING_BYTES, size / 4)
    layer_size = (size - embedding) / len(devices)
    return [(None, embedding), *((device, layer_size) for device in devices)]


# The search for the longest context asks these two many times over.
@lru_cache(maxsize=16)
def _place_tensors(
    tensors: Tensors, loaded_blocks: int, overrides: tuple[TensorOverride, ...], devices: tuple[int | None, ...]
) -> tuple[tuple[int | None, float], ...]:
    has_output_matrix = any(name == "output.weight" for name, _ in tensors)
    held: Counter[int | None] = Counter()
    for name, size in tensors:
        block = BLOCK.match(name)
        if block and int(block[1]) >= loaded_blocks:
            continue
        held[_tensor_device(name, overrides, devices)] += size
        # If there is no output matrix, a copy of the input embedding serves as that.
        if name == "token_embd.weight" and devices[-1] is not None and not has_output_matrix:
            held[_overridden(name, overrides, devices[-1])] += size
    return tuple(held.items())


@lru_cache(maxsize=16)
def _largest_on_host(tensors: Tensors, overrides: tuple[TensorOverride, ...], devices: tuple[int | None, ...]) -> int:
    sizes = [size for name, size in tensors if BLOCK.match(name) and _tensor_device(name, overrides, devices) is None]
    return max(sizes, default=0)


def _tensor_device(name: str, overrides: Sequence[TensorOverride], devices: Sequence[int | None]) -> int | None:
    if INPUT_TENSOR.match(name):
        return _overridden(name, overrides, None)
    block = BLOCK.match(name)
    return _overridden(name, overrides, devices[min(int(block[1]), len(devices) - 1)] if block else devices[-1])


def _overridden(name: str, overrides: Sequence[TensorOverride], usual_device: int | None) -> int | None:
    return next((device for pattern, device in overrides if pattern.search(name)), usual_device)
