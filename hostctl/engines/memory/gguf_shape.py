"""A GGUF header's keys -> Shape, read as llama.cpp reads them."""

from collections.abc import Mapping
from typing import Any

from hostctl.engines.memory.shape import Attention, Keys, Layer, Shape, State, UnknownShape, every

# One layer in so many sees the whole context. llama.cpp holds these in its code, and gives any other architecture a
# full cache unless the header has a pattern.
FULL_LAYER_PERIODS = {
    "afmoe": 4, "cohere2": 4, "exaone4": 4, "exaone-moe": 4, "gemma2": 2, "gemma3": 6, "gemma3n": 5, "gemma4": 6,
    "gpt-oss": 2, "llama4": 4, "olmo2": 4, "plamo3": 8, "smallthinker": 4,
}  # fmt: skip
DEFAULT_WINDOWS = {"gemma2": 4096, "llama4": 8192}
LAYERS_WITH_A_CACHE = {"gemma3n": 20}
DELTA_NETS = ("qwen3next", "qwen35", "qwen35moe")
# Keys that mark a cache or a state for which there is no rule here.
UNMODELLED = ("wkv.head_size", "kda.head_dim", "attention.indexer.key_length", "decoder_start_token_id")


def shape_from_gguf(header: Mapping[str, Any]) -> Shape:
    architecture = header.get("general.architecture")
    if not isinstance(architecture, str):
        raise UnknownShape("general.architecture is missing")
    keys = Keys(header, f"{architecture}.")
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
    own_cache = LAYERS_WITH_A_CACHE.get(architecture, count - (keys.count("attention.shared_kv_layers") or 0))
    return Shape(
        layers=tuple(Layer(attentions[index] if index < own_cache else None, states[index]) for index in range(count)),
        heads=max(keys.by_layer("attention.head_count", count) or [0]) or None,
        hidden=keys.count("embedding_length"),
        vocabulary=keys.count("vocab_size"),
        trained_context=keys.count("context_length"),
        latent_rank=_latent_rank(keys, architecture),
        mtp_layers=mtp_layers,
    )


def _latent_rank(keys: Keys, architecture: str) -> int | None:
    # These two have a latent rank, and still cache every head.
    return None if architecture in ("minicpm3", "plm") else keys.count("attention.kv_lora_rank")


def _attentions(keys: Keys, architecture: str, count: int) -> list[Attention | None]:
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
        attends = every(keys.count("full_attention_interval") or 4, count)
        kv_heads = [number * attending for number, attending in zip(kv_heads, attends, strict=True)]
    key_dim = keys.count("attention.key_length") or keys.required("embedding_length") // max(heads)
    value_dim = keys.count("attention.value_length") or key_dim
    sliding_dims = (
        keys.count("attention.key_length_swa") or key_dim,
        keys.count("attention.value_length_swa") or value_dim,
    )
    return [
        Attention(number, *(sliding_dims if window else (key_dim, value_dim)), window) if number else None
        for number, window in zip(kv_heads, _windows(keys, architecture, count), strict=True)
    ]


def _windows(keys: Keys, architecture: str, count: int) -> list[int | None]:
    window = keys.count("attention.sliding_window")
    if window is None:
        window = DEFAULT_WINDOWS.get(architecture)
    pattern = "attention.sliding_window_pattern"
    if isinstance(keys.get(pattern), list):
        full = [not sliding for sliding in keys.by_layer(pattern, count) or []]
    else:
        full = every(keys.count(pattern) or FULL_LAYER_PERIODS.get(architecture, 1), count)
    return [None if whole or not window else window for whole in full]


def _states(keys: Keys, architecture: str, attentions: list[Attention | None]) -> list[State | None]:
    if steps := keys.count("shortconv.l_cache"):
        state = State(conv_width=keys.required("embedding_length"), conv_steps=steps - 1, ssm=0)
    elif architecture in DELTA_NETS or keys.get("ssm.state_size"):
        kernel, inner, size = (keys.required(f"ssm.{name}") for name in ("conv_kernel", "inner_size", "state_size"))
        state = State.of_ssm(kernel, inner, size, groups=keys.count("ssm.group_count") or 0)
    else:
        return [None] * len(attentions)
    recurrent = [attention is None or architecture == "falcon-h1" for attention in attentions]
    if architecture.startswith("nemotron_h"):
        # Here a layer is attention, or Mamba, or only a feed-forward network.
        widths = keys.by_layer("feed_forward_length", len(attentions)) or [0] * len(attentions)
        recurrent = [candidate and not width for candidate, width in zip(recurrent, widths, strict=True)]
    return [state if keeps_state else None for keeps_state in recurrent]
