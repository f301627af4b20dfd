"""vLLM claims a share of each GPU's whole memory, and starts if that holds the weights and one full request."""

from collections.abc import Iterator
from dataclasses import replace

from hostctl.engines.memory import Case, gpu_share
from hostctl.engines.memory.estimate import KV_CACHE, MIB, OVERHEAD, STATE, WEIGHTS, Card, Estimate, Need, Share
from hostctl.engines.memory.paged_cache import BLOCK_TOKENS, Settings, vllm_request
from hostctl.engines.parsed_flags import Given, OddValue

# Activations and the runtime, in the middle of what logs show; and the least that any shows.
OVERHEAD_MIB = {"nvidia": 1024, "amd": 1792, "unified": 4608}
LEAST_OVERHEAD_MIB = 400
TAKES_ALL_FROM = (0, 34)
LARGE_GPU_MIB = 70 * 1024
POOL_FLAG = "kv-cache-memory-bytes"


def other_models(given: Given) -> list[str]:
    draft = given.mapping("speculative-config").get("model")
    return [draft] if isinstance(draft, str) and "/" in draft else []


def default_share(given: Given) -> float:
    version = given.version or (0, 20)
    return 1.0 if version >= TAKES_ALL_FROM else 0.92 if version >= (0, 20) else 0.9


def estimate(case: Case) -> Estimate:
    given = case.given
    if given.has("num-gpu-blocks-override"):
        raise OddValue("--num-gpu-blocks-override sizes the cache in blocks, which hostctl does not follow")
    case = replace(case, flags_are_hidden=case.flags_are_hidden or given.has("config"))
    asked = None if given.text("max-model-len") == "auto" else given.positive("max-model-len")
    context = case.context or asked or gpu_share.own_context(case)
    shrinks = not case.context and given.text("max-model-len") in ("auto", "-1")
    share = gpu_share.share_of(given, "vllm") or (None if case.flags_are_hidden else default_share(given))
    layout, drafting = gpu_share.layout_of(case, "vllm"), given.mapping("speculative-config")
    load = gpu_share.load_of(
        case,
        vision=not given.switch("language-model-only"),
        mtp="mtp" in str(drafting.get("method")) and not other_models(given),
        draft=next(iter(other_models(given)), None),
    )
    settings = _settings(case, context) if context else None
    shares, offloaded = [], 0.0
    for card, need in zip(case.cards, gpu_share.needs_of(case, layout, load, settings, vllm_request), strict=True):
        need.mib[OVERHEAD] = _overhead(card)
        offloaded += gpu_share.offload(need, card, given)
        shares.append(_share(card, need, share, given.positive(POOL_FLAG), shrinks=shrinks))
    return Estimate(
        tuple(shares),
        context=context,
        host_mib=offloaded,
        assumptions=(*gpu_share.common_assumptions(case, layout), *_assumptions(case, share)),
        gaps=tuple(gpu_share.common_gaps(case, load, context)),
    )


def _settings(case: Case, context: int) -> Settings:
    given, shape = case.given, case.model.shape
    drafts = str(given.mapping("speculative-config").get("num_speculative_tokens", 0))
    if not (drafts.isascii() and drafts.isdigit() and len(drafts) < 5):
        raise given.odd("speculative-config", "one with a count in num_speculative_tokens")
    ssm_kind = given.text("mamba-ssm-cache-dtype", "mamba-cache-dtype") or "auto"
    is_f32 = ssm_kind == "float32" or (ssm_kind == "auto" and shape is not None and shape.ssm_is_f32)
    is_large = (case.cards[0].memory or 0) >= LARGE_GPU_MIB
    return Settings(
        context=context,
        cache_bytes=gpu_share.cache_bytes(case),
        ssm_bytes=4 if is_f32 else 2,
        draft_tokens=int(drafts),
        batched_tokens=given.positive("max-num-batched-tokens") or (8192 if is_large else 2048),
        prefix_caching=bool(given.switch("enable-prefix-caching")),
        block_tokens=given.positive("block-size") or BLOCK_TOKENS,
        windows_save=not given.switch("disable-hybrid-kv-cache-manager"),
    )


def _overhead(card: Card) -> int:
    return OVERHEAD_MIB["unified" if card.unified else card.vendor or "nvidia"]


def _share(card: Card, need: Need, share: float | None, pool_bytes: int | None, *, shrinks: bool) -> Share:
    fixed = need.mib[WEIGHTS] + need.mib[OVERHEAD]
    request = need.mib[KV_CACHE] + need.mib[STATE]
    doubt = need.mib[OVERHEAD] - LEAST_OVERHEAD_MIB
    if pool_bytes is None:
        budget = share * card.memory if share and card.memory else None
        return Share(card, need, budget, budget, fixed - doubt + request * (not shrinks), need.total)
    # A pool of a stated size replaces the share: the request must fit in it, and it on the GPU.
    pool = pool_bytes / MIB
    claims = None if WEIGHTS in need.unknown else fixed + pool
    if request > pool and not shrinks:
        return Share(card, need, claims, fixed + pool, fixed + request, need.total)
    return Share(card, need, claims, card.memory, fixed - doubt + pool, need.total and claims)


def _assumptions(case: Case, share: float | None) -> Iterator[str]:
    given, shape, card = case.given, case.model.shape, case.cards[0]
    is_hybrid = shape and any(layer.state for layer in shape.layers)
    slides = shape and any(layer.attention and layer.attention.window for layer in shape.layers)
    default = "this release's default" if given.version else "the default of 0.20 to 0.33; later releases take all"
    said = {
        f"no --gpu-memory-utilization: {share}, {default}": share
        and not given.has("gpu-memory-utilization", POOL_FLAG),
        "no --max-model-len: the trained context": gpu_share.own_context(case) and not given.has("max-model-len"),
        "prefix caching is off, as by default for a hybrid": is_hybrid
        and given.switch("enable-prefix-caching") is None,
        "--max-num-batched-tokens is the default for such a GPU": slides and not given.has("max-num-batched-tokens"),
        f"overhead, with compute in it, is {_overhead(card):,} MiB on each GPU; logs show 400 to 5,900": True,
        "memory is unified, so --cpu-offload-gb frees nothing": card.unified and given.has("cpu-offload-gb"),
    }
    yield from (text for text, applies in said.items() if applies)
