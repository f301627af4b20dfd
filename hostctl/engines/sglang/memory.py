"""SGLang claims a share of the memory that is free at its start, and starts if that holds the weights."""

from collections.abc import Iterator
from dataclasses import replace

from hostctl.engines.memory import Case, gpu_share
from hostctl.engines.memory.estimate import KV_CACHE, OVERHEAD, STATE, WEIGHTS, Estimate, Need, Share
from hostctl.engines.memory.paged_cache import Settings, sglang_request
from hostctl.engines.parsed_flags import Given

USUAL_SHARE = 0.88
GRAPHS_MIB = 2700
# Of a hybrid's pool, state slots get this much for each part that the cache gets.
STATE_RATIO = 0.9
DRAFT_MODEL = "speculative-draft-model-path"


def other_models(given: Given) -> list[str]:
    return list(filter(None, [given.text(DRAFT_MODEL)]))


def estimate(case: Case) -> Estimate:
    given = case.given
    case = replace(case, flags_are_hidden=case.flags_are_hidden or given.has("config"))
    context = case.context or given.positive("context-length") or gpu_share.own_context(case)
    share = gpu_share.share_of(given, "sglang") or (None if case.flags_are_hidden else USUAL_SHARE)
    layout, draft = gpu_share.layout_of(case, "sglang"), given.text(DRAFT_MODEL)
    uses_own_head = (given.text("speculative-algorithm") or "").upper() in ("EAGLE", "NEXTN") and not draft
    load = gpu_share.load_of(case, vision=not given.has("language-only"), mtp=uses_own_head, draft=draft)
    ssm_bytes = 4 if (given.text("mamba-ssm-dtype") or "float32") == "float32" else 2
    settings = (
        Settings(context=context, cache_bytes=gpu_share.cache_bytes(case), ssm_bytes=ssm_bytes) if context else None
    )
    shares, offloaded = [], 0.0
    for card, need in zip(case.cards, gpu_share.needs_of(case, layout, load, settings, sglang_request), strict=True):
        need.mib[OVERHEAD] = 0 if given.has("disable-cuda-graph") else GRAPHS_MIB
        offloaded += gpu_share.offload(need, card, given)
        budget = share * card.memory if share and card.memory else None
        # The graphs lie outside the share, and only what the rest of the GPU cannot hold of them counts against it.
        spill = max(0, need.mib[OVERHEAD] - ((card.memory or 0) - (budget or 0)))
        wanted = need.total and need.mib[WEIGHTS] + _pool_for(need, given) + spill
        shares.append(Share(card, need, budget, budget, need.mib[WEIGHTS] + need.mib[STATE], wanted))
    return Estimate(
        tuple(shares),
        context=context,
        host_mib=offloaded,
        assumptions=(*gpu_share.common_assumptions(case, layout), *_assumptions(case, share)),
        gaps=tuple(gpu_share.common_gaps(case, load, context)),
    )


def _pool_for(need: Need, given: Given) -> float:
    """The pool whose cache holds one full-length request."""
    if not need.mib[STATE]:
        return need.mib[KV_CACHE]
    if slots := given.positive("max-mamba-cache-size"):
        return need.mib[KV_CACHE] + need.mib[STATE] * (slots + 1)
    return need.mib[KV_CACHE] * (1 + (given.number("mamba-full-memory-ratio") or STATE_RATIO))


def _assumptions(case: Case, share: float | None) -> Iterator[str]:
    given, layers = case.given, case.model.shape.layers if case.model.shape else ()
    said = {
        "the GPU is empty at its start: the share is of what is free then": True,
        f"no --mem-fraction-static: {share}, near what SGLang chooses": share and not given.has("mem-fraction-static"),
        "no --context-length: the trained context": gpu_share.own_context(case) and not given.has("context-length"),
        "it starts even if its cache is shorter than the context, and that is `tight`": layers,
        "state slots take about half of the pool": (
            any(layer.state for layer in layers) and not given.has("max-mamba-cache-size", "mamba-full-memory-ratio")
        ),
        "sliding layers keep every token, which is the most that they can": (
            any(layer.attention and layer.attention.window for layer in layers)
        ),
        f"overhead is {GRAPHS_MIB:,} MiB of CUDA graphs, outside the share; logs show 2,300 to 3,200": (
            not given.has("disable-cuda-graph")
        ),
    }
    yield from (text for text, applies in said.items() if applies)
