"""What one request takes of the pool that vLLM or SGLang fills its share with. Figures are bytes on one GPU."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hostctl.engines.memory.estimate import padded
from hostctl.engines.memory.shape import Attention, Layer, State

BLOCK_TOKENS = 16


@dataclass(frozen=True, kw_only=True)
class Settings:
    context: int
    tensor_parallel: int = 1
    cache_bytes: float = 2
    ssm_bytes: int = 4
    draft_tokens: int = 0
    batched_tokens: int = 2048
    prefix_caching: bool = False
    block_tokens: int = BLOCK_TOKENS
    windows_save: bool = True
    """Whether a sliding layer keeps only its window."""


def row_bytes(attention: Attention, settings: Settings) -> float:
    """What one layer keeps of one token. A GPU never holds less than a whole head."""
    heads = max(1, attention.kv_heads // settings.tensor_parallel)
    return heads * (attention.key_dim + attention.value_dim) * settings.cache_bytes


def state_bytes(state: State, settings: Settings, extra_steps: int = 0) -> float:
    conv = state.conv_width * (state.conv_steps + extra_steps) * 2
    return (conv + state.ssm * settings.ssm_bytes) / settings.tensor_parallel


def vllm_request(layers: Sequence[Layer], settings: Settings) -> tuple[float, float]:
    """Cache and state. Layers of a kind form groups of one size, the last of them padded, and share one page size."""
    attentions = Counter(layer.attention for layer in layers if layer.attention)
    states = Counter(layer.state for layer in layers if layer.state)
    if not (counts := [*attentions.values(), *states.values()]):
        return 0, 0
    group = max(counts) if max(counts) < 1.5 * min(counts) else min(counts)
    page = max((state_bytes(state, settings, settings.draft_tokens) for state in states), default=0)
    row = max((row_bytes(attention, settings) for attention in attentions), default=0)
    block = settings.block_tokens
    if page and row:
        block = max(block, padded(int(-(-page // row)), BLOCK_TOKENS))
        page = block * row

    cache = 0.0
    for attention, count in attentions.items():
        tokens = padded(settings.context, block)
        if attention.window and settings.windows_save:
            tokens = padded(min(attention.window - 1 + settings.batched_tokens, settings.context), block) + block
        cache += padded(count, group) * tokens * row_bytes(attention, settings)
    pages = 1 + settings.prefix_caching + settings.draft_tokens
    return cache, sum(padded(count, group) for count in states.values()) * pages * page


def sglang_request(layers: Sequence[Layer], settings: Settings) -> tuple[float, float]:
    """Cache, and one slot of state. A sliding layer is counted whole."""
    rows = sum(row_bytes(layer.attention, settings) for layer in layers if layer.attention)
    return rows * settings.context, sum(state_bytes(layer.state, settings) for layer in layers if layer.state)
