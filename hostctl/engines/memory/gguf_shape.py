"""A model's shape from the keys of its GGUF header, read as llama.cpp reads them."""

from collections.abc import Mapping
from typing import Any

from hostctl.engines.memory.shape import (
    Attention,
    Layer,
    ModelKeys,
    RecurrentState,
    Shape,
    UnknownShape,
    last_of_each_period,
)

# One layer in so many sees the whole context. llama.cpp holds these in its code, and gives any other architecture a
# full cache unless the header has a pattern.
FULL_LAYER_PERIODS = {
    "afmoe": 4, "cohere2": 4, "exaone4": 4, "exaone-moe": 4, "gemma2": 2, "gemma3": 6, "gemma3n": 5, "gemma4": 6,
    "gpt-oss": 2, "llama4": 4, "olmo2": 4, "plamo3": 8, "smallthinker": 4,
}  # fmt: skip
DEFAULT_WINDOWS = {"gemma2": 4096, "llama4": 8192}
LAYERS_WITH_A_CACHE = {"gemma3n": 20}
DELTA_NETS = ("qwen3next", "qwen35", "qwen35moe")
# ModelKeys that mark a cache or a state for which there is no rule here.
UNMODELLED = ("wkv.head_size", "kda.head_dim", "attention.indexer.key_length", "decoder_start_token_id")


def shape_from_gguf(header: Mapping[str, Any]) -> Shape:
    """Return the shape, or raise UnknownShape with what is missing or has no rule."""
    architecture = header.get("general.architecture")
    if not isinstance(architecture, str):
        raise UnknownShape("general.architecture is missing")
    keys = ModelKeys(header, f"{architecture}.")
    if any(keys.get(name) is not None for name in UNMODELLED):
        raise UnknownShape(f"hostctl has no rule for the cache of the {architecture!r} architecture")
    mtp_layers = keys.count("nextn_predict_layers") or 0
    count = keys.layer_count("block_count") - mtp_layers
    if count <= 0:
        raise UnknownShape("it holds only a draft head")
    if keys.get("attention.causal") in (False, 0):
        # An encoder keeps no cache. With no vocabulary to make logits over, its graph is left unknown.
        return Shape(layers=(Layer(),) * count, trained_context=keys.count("context_length"))
    attentions = _attentions(keys, architecture, count)
    states = _states(keys, architecture, attentions)
    # The last layers of some models read an earlier layer's cache, and keep none of their own.
    layers_with_cache = LAYERS_WITH_A_CACHE.get(architecture, count - (keys.count("attention.shared_kv_layers") or 0))
    layers = [Layer(attentions[index] if index < layers_with_cache else None, states[index]) for index in range(count)]
    return Shape(
        layers=tuple(layers),
        heads=max(keys.by_layer("attention.head_count", count) or [0]) or None,
        hidden=keys.count("embedding_length"),
        vocabulary=keys.count("vocab_size"),
        trained_context=keys.count("context_length"),
        feed_forward=_feed_forward(keys, count),
        experts_used=max(keys.by_layer("expert_used_count", count) or [0]),
        latent_rank=_latent_rank(keys, architecture),
        mtp_layers=mtp_layers,
    )


def _feed_forward(keys: ModelKeys, count: int) -> int | None:
    widths = keys.by_layer("expert_feed_forward_length", count) or keys.by_layer("feed_forward_length", count)
    return max(widths or [0]) or None


def _latent_rank(keys: ModelKeys, architecture: str) -> int | None:
    if architecture in ("minicpm3", "plm"):
        return None  # These two have a latent rank, and still cache every head.
    return keys.count("attention.kv_lora_rank")


def _attentions(keys: ModelKeys, architecture: str, count: int) -> list[Attention | None]:
    """Return each layer's attention, or None for a layer that has none."""
    heads = keys.by_layer("attention.head_count", count)
    if heads is None and keys.get("ssm.state_size") is None:
        raise UnknownShape(f"{keys.prefix}attention.head_count is missing")
    if heads is None or not any(heads):
        return [None] * count
    if rank := _latent_rank(keys, architecture):
        # Older headers claim a hundred KV heads or more, but the cache holds one latent row for each token.
        return [Attention(1, rank + keys.required("rope.dimension_count"), 0)] * count

    kv_heads = keys.by_layer("attention.head_count_kv", count) or heads
    if architecture in DELTA_NETS or keys.get("full_attention_interval"):
        attends = last_of_each_period(keys.count("full_attention_interval") or 4, count)
        kv_heads = [number if attending else 0 for number, attending in zip(kv_heads, attends, strict=True)]
    key_dim = keys.count("attention.key_length") or keys.required("embedding_length") // max(heads)
    value_dim = keys.count("attention.value_length") or key_dim
    sliding_key_dim = keys.count("attention.key_length_swa") or key_dim
    sliding_value_dim = keys.count("attention.value_length_swa") or value_dim

    attentions: list[Attention | None] = []
    for layer_kv_heads, window in zip(kv_heads, _windows(keys, architecture, count), strict=True):
        if not layer_kv_heads:
            attentions.append(None)
        elif window:
            attentions.append(Attention(layer_kv_heads, sliding_key_dim, sliding_value_dim, window))
        else:
            attentions.append(Attention(layer_kv_heads, key_dim, value_dim))
    return attentions


def _windows(keys: ModelKeys, architecture: str, count: int) -> list[int | None]:
    """Return each layer's sliding window, or None for a layer that sees the whole context."""
    window = keys.count("attention.sliding_window")
    if window is None:
        window = DEFAULT_WINDOWS.get(architecture)
    pattern = "attention.sliding_window_pattern"
    if isinstance(keys.get(pattern), list):
        full = [not sliding for sliding in keys.by_layer(pattern, count) or []]
    else:
        full = last_of_each_period(keys.count(pattern) or FULL_LAYER_PERIODS.get(architecture, 1), count)
    if not window:
        return [None] * count
    return [None if is_full else window for is_full in full]


def _states(keys: ModelKeys, architecture: str, attentions: list[Attention | None]) -> list[RecurrentState | None]:
    """Return each layer's recurrent state, or None for a layer that keeps none."""
    if steps := keys.count("shortconv.l_cache"):
        state = RecurrentState(conv_width=keys.required("embedding_length"), conv_steps=steps - 1, ssm=0)
    elif architecture in DELTA_NETS or keys.get("ssm.state_size"):
        state = RecurrentState.from_ssm(
            kernel=keys.required("ssm.conv_kernel"),
            inner=keys.required("ssm.inner_size"),
            state=keys.required("ssm.state_size"),
            groups=keys.count("ssm.group_count") or 0,
        )
    else:
        return [None] * len(attentions)
    # A layer of Falcon-H1 has both attention and a state. Elsewhere it has one or the other.
    recurrent = [attention is None or architecture == "falcon-h1" for attention in attentions]
    if architecture.startswith("nemotron_h"):
        # Here a layer is attention, or Mamba, or only a feed-forward network.
        widths = keys.by_layer("feed_forward_length", len(attentions)) or [0] * len(attentions)
        recurrent = [candidate and not width for candidate, width in zip(recurrent, widths, strict=True)]
    return [state if keeps_state else None for keeps_state in recurrent]
