"""A model's shape from the keys of a `config.json`, which an inventory's `shape` uses too."""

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

FULL = "full"
SLIDING = "sliding"
RECURRENT = "recurrent"
# A layer that is only a feed-forward network, and so keeps nothing.
PLAIN = "plain"
LAYER_KINDS = {
    "full_attention": FULL, "attention": FULL, "*": FULL,
    "sliding_attention": SLIDING, "chunked_attention": SLIDING,
    "linear_attention": RECURRENT, "mamba": RECURRENT, "conv": RECURRENT, "M": RECURRENT,
    "mlp": PLAIN, "moe": PLAIN, "-": PLAIN, "E": PLAIN,
}  # fmt: skip
# For configs that do not list their layers: one in so many sees the whole context. 0 is none.
FULL_LAYER_PERIODS = {"gemma2": 2, "gemma3": 6, "gpt_oss": 2, "cohere2": 4, "llama4": 4, "mistral": 0, "phi3": 0}
# ModelKeys that mark a cache or a state for which there is no rule here.
UNMODELLED = ("linear_attn_config", "index_head_dim", "attn_layer_period", "block_configs", "is_encoder_decoder")


def flatten_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config with its language model's keys on top. A multimodal model keeps them one level down."""
    inner = config.get("text_config") or config.get("llm_config")
    return {**config, **inner} if isinstance(inner, Mapping) else dict(config)


def shape_from_config(config: Mapping[str, Any]) -> Shape:
    """Return the shape, or raise UnknownShape with what is missing or has no rule."""
    keys = ModelKeys(flatten_config(config))
    marker = next((name for name in UNMODELLED if keys.get(name)), None)
    if marker:
        raise UnknownShape(f"hostctl has no rule for the cache of a model with {marker}")
    count = keys.layer_count("num_hidden_layers", "n_layer", "num_layers")
    kinds = _layer_kinds(keys, count)
    layers = {kind: _layer(keys, kind) for kind in dict.fromkeys(kinds)}
    # The last layers of some models read an earlier layer's cache, and keep none of their own.
    layers_with_cache = count - (keys.count("num_kv_shared_layers") or 0)
    ties_by_default = str(keys.get("model_type")).startswith("gemma")
    return Shape(
        layers=tuple(layers[kind] if index < layers_with_cache else Layer() for index, kind in enumerate(kinds)),
        heads=keys.count("num_attention_heads", "n_head"),
        hidden=keys.count("hidden_size", "n_embd"),
        vocabulary=keys.count("vocab_size"),
        trained_context=keys.count("max_position_embeddings", "n_positions"),
        experts_used=keys.count("num_experts_per_tok") or 0,
        latent_rank=keys.count("kv_lora_rank"),
        mtp_layers=keys.count("mtp_num_hidden_layers", "num_nextn_predict_layers") or 0,
        tied_embedding=keys.values.get("tie_word_embeddings", ties_by_default) is True,
        ssm_is_f32="float32" in (keys.get("mamba_ssm_dtype"), keys.get("mamba_ssm_cache_dtype")),
    )


def _layer_kinds(keys: ModelKeys, count: int) -> list[str]:
    for name in ("layer_types", "layers_block_type", "hybrid_override_pattern"):
        if keys.get(name):
            return _listed_kinds(name, keys.get(name), count)
    family = str(keys.get("model_type")).removesuffix("_text")
    if keys.get("full_attention_interval") or keys.get("linear_num_value_heads") or family.startswith("qwen3_5"):
        return [
            FULL if full else RECURRENT for full in last_of_each_period(keys.required("full_attention_interval"), count)
        ]
    if any(name.startswith("mamba_") for name in map(str, keys.values)):
        raise UnknownShape("layer_types is missing")
    period = keys.count("sliding_window_pattern", "_sliding_window_pattern") or FULL_LAYER_PERIODS.get(family, 1)
    if not keys.count("sliding_window", "attention_chunk_size") or keys.get("use_sliding_window") is False:
        return [FULL] * count
    return [FULL if full else SLIDING for full in last_of_each_period(period, count)]


def _listed_kinds(name: str, listed: object, count: int) -> list[str]:
    """Translate the value of the key `name`, which is a list of words or a string with a letter for each layer."""
    if not isinstance(listed, list | tuple | str) or len(listed) != count:
        raise UnknownShape(f"{name} does not list {count} layers")
    unknown = [kind for kind in listed if str(kind) not in LAYER_KINDS]
    if unknown:
        raise UnknownShape(f"hostctl has no rule for layers of type {unknown[0]!r:.40}")
    return [LAYER_KINDS[kind] for kind in listed]


def _layer(keys: ModelKeys, kind: str) -> Layer:
    if kind == PLAIN:
        return Layer()
    if kind == RECURRENT:
        return Layer(state=_state(keys))
    return Layer(attention=_attention(keys, kind))


def _attention(keys: ModelKeys, kind: str) -> Attention:
    if rank := keys.count("kv_lora_rank"):
        return Attention(1, rank + keys.required("qk_rope_head_dim"), 0)
    # GPT-2's spelling is the one sure sign of a model from before grouped queries. Elsewhere a missing count of KV
    # heads is more likely an omission, and taking the count of heads for it could be eight times too much.
    kv_heads = keys.required("num_key_value_heads", "n_head")
    dim = keys.count("head_dim", "attention_head_dim")
    if not dim and str(keys.get("model_type")).startswith(("qwen3", "gemma")):
        raise UnknownShape("head_dim is missing")
    dim = dim or keys.required("hidden_size", "n_embd") // keys.required("num_attention_heads", "n_head")
    if kind == SLIDING:
        return Attention(kv_heads, dim, dim, keys.required("sliding_window", "attention_chunk_size"))
    dim = keys.count("global_head_dim") or dim
    return Attention(keys.count("num_global_key_value_heads") or kv_heads, dim, keys.count("v_head_dim") or dim)


def _state(keys: ModelKeys) -> RecurrentState:
    if steps := keys.count("conv_L_cache"):
        return RecurrentState(conv_width=keys.required("hidden_size"), conv_steps=steps - 1, ssm=0)
    if keys.count("mamba_num_heads", "mamba_n_heads"):
        return RecurrentState.from_ssm(
            kernel=keys.required("conv_kernel", "mamba_d_conv"),
            inner=keys.required("mamba_num_heads", "mamba_n_heads") * keys.required("mamba_head_dim", "mamba_d_head"),
            state=keys.required("ssm_state_size", "mamba_d_state"),
            groups=keys.required("n_groups", "mamba_n_groups"),
        )
    return RecurrentState.from_ssm(
        kernel=keys.required("linear_conv_kernel_dim"),
        inner=keys.required("linear_num_value_heads") * keys.required("linear_value_head_dim"),
        state=keys.required("linear_key_head_dim"),
        groups=keys.required("linear_num_key_heads"),
    )
