"""llama.cpp's memory: a sum of fixed allocations, each on the device that its layer was given."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from hostctl.engines.memory.estimate import COMPUTE, KV_CACHE, MIB, STATE, WEIGHTS, Need, padded
from hostctl.engines.memory.model_info import Facts
from hostctl.engines.memory.shape import Attention, Shape

CACHE_BYTES = {
    "f32": 4, "f16": 2, "bf16": 2, "q8_0": 34 / 32, "q6_0": 26 / 32, "q5_1": 24 / 32, "q5_0": 22 / 32,
    "q4_1": 20 / 32, "q4_0": 18 / 32, "iq4_nl": 18 / 32,
}  # fmt: skip
CELL_PADDING = 256
# What a graph takes beside its mask or its logits. Fitted to logs.
GRAPH_BYTES = 50 * MIB
ACTIVATIONS_PER_HIDDEN = 13
# Across GPUs, each holds several copies of the graph's inputs.
PIPELINE_COPIES = 4
SMALLEST_EMBEDDING_BYTES = 18 / 32
BLOCK = re.compile(r"blk\.(\d{1,6})\.")

Overrides = tuple[tuple[re.Pattern[str], int | None], ...]


@dataclass(frozen=True, kw_only=True)
class Settings:
    context: int | None
    slots: int = 4
    unified: bool = True
    key_bytes: float = 2
    value_bytes: float = 2
    ubatch: int = 512
    flash_attention: bool = True
    swa_full: bool = False
    rollback_copies: int = 0
    gpu_layers: int | None = None
    """None is all."""
    split: tuple[float, ...] = (1,)
    """Each GPU's proportion of the layers."""
    overrides: Overrides = ()
    """Tensors that go to a GPU of their own, or with None to the host. The first match decides."""
    cache_on_gpu: bool = True
    latent_has_values: bool = False
    reserves_all_logits: bool = True

    @property
    def streams(self) -> int:
        return 1 if self.unified else self.slots

    @property
    def cells(self) -> int:
        """Of each stream."""
        return padded(padded(self.context or 0, CELL_PADDING) // self.streams, CELL_PADDING)

    @property
    def tokens_at_once(self) -> int:
        return min(self.ubatch, self.context or self.ubatch)


def allocations(facts: Facts, settings: Settings) -> tuple[list[Need], Need]:
    """What each GPU holds, and what the host does. The runtime's own overhead is not among it."""
    gpus, host = [Need() for _ in settings.split], Need()
    shape = facts.shape
    blocks = len(shape.layers) + shape.mtp_layers if shape else _blocks_among(facts)
    devices = _devices(blocks or 1, settings)

    def on(device: int | None) -> Need:
        return host if device is None else gpus[device]

    divisible = facts.tensors or not (settings.overrides or (not blocks and settings.gpu_layers is not None))
    if facts.size and divisible:
        exact = _by_tensor(tuple(facts.tensors.items()), settings.overrides, tuple(devices))
        for device, size in exact or _by_size(facts, settings, devices):
            on(device).add(WEIGHTS, size)
    for index, layer in enumerate(shape.layers if shape else ()):
        assert shape is not None
        holder = on(devices[index] if settings.cache_on_gpu else None)
        if layer.attention:
            holder.add(KV_CACHE, cache_bytes(layer.attention, shape, settings))
        if state := layer.state:
            elements = state.conv_width * state.conv_steps + state.ssm
            holder.add(STATE, elements * 4 * settings.slots * (1 + settings.rollback_copies))
    used = {device for device in devices if device is not None} or {0}
    for device, need in enumerate(gpus):
        compute = shape and compute_bytes(shape, settings, output=device == max(used), across=len(used) > 1)
        need.add(COMPUTE, (compute or 0) * (device in used))
        need.unknown |= set() if facts.size and divisible else {WEIGHTS}
        need.unknown |= {KV_CACHE, STATE} if shape is None else set() if settings.context else {KV_CACHE}
        need.unknown |= set() if compute and settings.context else {COMPUTE}
    return gpus, host


def cache_bytes(attention: Attention, shape: Shape, settings: Settings) -> float:
    cells = settings.cells
    if attention.window and not settings.swa_full:
        reach = attention.window * (settings.slots if settings.unified else 1) + settings.tokens_at_once
        cells = padded(min(cells, reach), CELL_PADDING)
    value_dim = shape.latent_rank if shape.latent_rank and settings.latent_has_values else attention.value_dim
    row = attention.kv_heads * (attention.key_dim * settings.key_bytes + value_dim * settings.value_bytes)
    return cells * settings.streams * row


def compute_bytes(shape: Shape, settings: Settings, *, output: bool = True, across: bool = False) -> float | None:
    """The larger of attention's working memory and the logits, which reuse one buffer."""
    if not (shape.hidden and shape.vocabulary and (settings.flash_attention or shape.heads)):
        return None
    tokens, copies = settings.tokens_at_once, PIPELINE_COPIES if across else 1
    pairs = tokens * settings.cells * any(layer.attention for layer in shape.layers)
    if not settings.flash_attention:
        attention = pairs * 4 * ((shape.heads or 0) + copies) + GRAPH_BYTES
    elif settings.reserves_all_logits:
        attention = pairs * (4 * copies + 2) + GRAPH_BYTES
    else:
        attention = pairs * 2 * copies + tokens * shape.hidden * 4 * ACTIVATIONS_PER_HIDDEN
    logits = tokens * (shape.vocabulary + shape.hidden) * 4 if output and settings.reserves_all_logits else 0
    return max(attention, logits)


def expanded_cache_bytes(shape: Shape, settings: Settings) -> float:
    """Flash attention works on a 16-bit copy of one layer's quantised cache."""
    layer = shape.full_attention
    if layer is None or not settings.flash_attention:
        return 0
    dims = layer.key_dim * (settings.key_bytes < 2) + layer.value_dim * (settings.value_bytes < 2)
    return settings.cells * settings.streams * layer.kv_heads * dims * 2 * 1.05


def _devices(blocks: int, settings: Settings) -> list[int | None]:
    """The GPU of each block and then of the output layer. The last go to the GPUs first."""
    count = blocks + 1 if settings.gpu_layers is None else min(blocks + 1, settings.gpu_layers)
    bounds = [part / sum(settings.split) for part in accumulate(settings.split)]
    return [None] * (blocks + 1 - count) + [bisect_right(bounds, index / count) for index in range(count)]


def _blocks_among(facts: Facts) -> int:
    return len({match[1] for name in facts.tensors if (match := BLOCK.match(name))})


# The search for the longest context asks this many times over.
@lru_cache(maxsize=16)
def _by_tensor(
    tensors: tuple[tuple[str, int], ...], overrides: Overrides, devices: tuple[int | None, ...]
) -> tuple[tuple[int | None, float], ...]:
    held: Counter[int | None] = Counter()
    for name, size in tensors:
        block = BLOCK.match(name)
        device = devices[min(int(block[1]), len(devices) - 1)] if block else devices[-1]
        if name == "token_embd.weight":
            # The input embedding stays on the host. With no output matrix, a copy of it serves as that.
            if device is not None and "output.weight" not in dict(tensors):
                held[device] += size
            device = None
        held[next((place for pattern, place in overrides if pattern.search(name)), device)] += size
    return tuple(held.items())


def _by_size(facts: Facts, settings: Settings, devices: Sequence[int | None]) -> Iterator[tuple[int | None, float]]:
    shape, size = facts.shape, facts.size or 0
    if shape is None:
        yield from ((device, size * part / sum(settings.split)) for device, part in enumerate(settings.split))
        return
    elements = 0 if shape.tied_embedding else (shape.vocabulary or 0) * (shape.hidden or 0)
    embedding = min(elements * SMALLEST_EMBEDDING_BYTES, size / 4)
    yield None, embedding
    yield from ((device, (size - embedding) / len(devices)) for device in devices)
