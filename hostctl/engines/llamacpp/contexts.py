"""The settings that llama.cpp refuses once the model has loaded, and those that limit a request unannounced."""

from collections.abc import Iterator

from hostctl.agent.messages.headers import ModelHeader
from hostctl.engines.checks import ERROR, WARNING, EngineFinding
from hostctl.engines.memory.shape import Shape
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.inventory.model.fleet import MAIN_MODEL, Service

QUANTISED_CACHE_TYPES = ("q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")
QUANTISED_BLOCK = 32
# b9222 takes unlike types for latent attention, and the builds of late 2026 do not.
LAST_KNOWN_TO_TAKE_TWO = (9222,)
DEFAULT_BATCH = 2048
DEFAULT_UBATCH = 512
POOLS_LAST_TOKEN = 3


def refused_settings(flags: ParsedFlags, shape: Shape | None) -> Iterator[EngineFinding]:
    has_flash_attention = flags.switch("flash-attn") is not False
    if flags.text("split-mode") == "tensor" and not has_flash_attention:
        yield EngineFinding("split-mode tensor cannot start without flash attention", "set flash-attn to on", ERROR)
    if shape is None:
        return
    key = flags.text("cache-type-k") or "f16"
    value = flags.text("cache-type-v") or "f16"
    attentions = [layer.attention for layer in shape.layers if layer.attention]
    for flag, cache_type, sizes in (
        ("cache-type-k", key, {attention.key_dim for attention in attentions}),
        ("cache-type-v", value, {attention.value_dim for attention in attentions}),
    ):
        uneven = sorted(size for size in sizes if size % QUANTISED_BLOCK)
        if uneven and cache_type in QUANTISED_CACHE_TYPES and has_flash_attention:
            message = f"a {cache_type} cache has blocks of {QUANTISED_BLOCK}, which do not divide a head of {uneven[0]}"
            yield EngineFinding(message, f"remove {flag}", ERROR)
    is_known_to_take_two = flags.version is not None and flags.version <= LAST_KNOWN_TO_TAKE_TWO
    if shape.latent_rank and key != value and not is_known_to_take_two:
        message = "recent builds refuse unlike cache types for a model with latent attention"
        yield EngineFinding(message, "give cache-type-k and cache-type-v one value", WARNING)


def hidden_limits(service: Service, flags: ParsedFlags, shape: Shape | None) -> Iterator[EngineFinding]:
    trained = shape.trained_context if shape else None
    context = _context_of_a_slot(flags)
    is_stretched = flags.has("override-kv", "rope-scaling", "rope-scale")
    has_own_cache = flags.positive("parallel") == 1 or not _slots_share_cache(flags)
    if context and trained and context > trained and has_own_cache and not is_stretched:
        message = f"each slot has a cache of {context} tokens, and can use only the model's {trained}"
        yield EngineFinding(message, "lower ctx-size, which frees memory", WARNING)

    lengths = [length for length in (context, trained) if length]
    ubatch = min(flags.positive("ubatch-size") or DEFAULT_UBATCH, flags.positive("batch-size") or DEFAULT_BATCH)
    if lengths and min(lengths) > ubatch and _reads_input_at_once(service, flags):
        message = f"an input must fit in one ubatch, so those of {ubatch + 1} to {min(lengths)} tokens get HTTP 500"
        yield EngineFinding(message, f"set ubatch-size and batch-size to {min(lengths)}", WARNING)


def _slots_share_cache(flags: ParsedFlags) -> bool:
    return bool(flags.switch("kv-unified")) or flags.positive("parallel") is None


def _context_of_a_slot(flags: ParsedFlags) -> int | None:
    context = flags.positive("ctx-size")
    if context is None or _slots_share_cache(flags):
        return context
    return context // (flags.positive("parallel") or 1)


def _reads_input_at_once(service: Service, flags: ParsedFlags) -> bool:
    """Only an embedding that is the last token's can be computed in parts."""
    if flags.has("rerank", "reranking"):
        return True
    if not flags.switch("embeddings"):
        return False
    if flags.has("pooling"):
        return flags.text("pooling") != "last"
    header = service.evidence.headers.get(MAIN_MODEL)
    if not isinstance(header, ModelHeader):
        return True
    return header.keys.get(f"{header.keys.get('general.architecture')}.pooling_type") != POOLS_LAST_TOKEN
