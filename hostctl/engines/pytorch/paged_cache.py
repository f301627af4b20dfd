"""What a request takes of the pool that an engine fills its share of a GPU with. Figures are bytes on one GPU."""

from typing import NamedTuple

from hostctl.agent.frozen import frozen
from hostctl.engines.memory.shape import Attention, RecurrentState

BLOCK_TOKENS = 16


@frozen(kw_only=True)
class CacheSettings:
    context: int
    tensor_parallel: int = 1
    context_parallel: int = 1
    """The number of GPUs among which one request's tokens are divided."""
    cache_bytes: float = 2
    """The size of one element of the KV cache."""
    ssm_bytes: int = 4
    """The size of one element of a recurrent layer's state."""
    draft_tokens: int = 0
    batched_tokens: int = 2048
    prefix_caching: bool = False
    block_tokens: int = BLOCK_TOKENS
    trims_to_window: bool = True
    """Whether a sliding layer keeps only its window."""


class RequestSize(NamedTuple):
    """The size of one request of full length."""

    cache: float
    state: float


def token_bytes(attention: Attention, settings: CacheSettings) -> float:
    """Return what one layer keeps of one token. A GPU never holds less than a whole head."""
    heads = max(1, attention.kv_heads // settings.tensor_parallel)
    return heads * (attention.key_dim + attention.value_dim) * settings.cache_bytes


def state_bytes(state: RecurrentState, settings: CacheSettings, extra_steps: int = 0) -> float:
    """Return what one recurrent layer keeps of one request."""
    convolution = state.conv_width * (state.conv_steps + extra_steps) * 2
    return (convolution + state.ssm * settings.ssm_bytes) / settings.tensor_parallel
