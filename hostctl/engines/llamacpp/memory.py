"""llama.cpp takes what its model and flags add up to."""

import re
from collections.abc import Iterator
from dataclasses import replace

from hostctl.engines.llamacpp import allocations as sums
from hostctl.engines.llamacpp.allocations import CACHE_BYTES, Settings
from hostctl.engines.memory import Case
from hostctl.engines.memory.estimate import COMPUTE, KV_CACHE, MIB, OVERHEAD, PARTS, WEIGHTS, Estimate, Need, Share
from hostctl.engines.memory.estimate import unknown_estimate as unknown
from hostctl.engines.parsed_flags import Given

RUNTIME_MIB, PROJECTOR_MIB = 500, 400
# Builds from about these on have no V beside an MLA latent; and reserve logits only for the last token.
LATENT_ONLY, LEAN_GRAPH = (7830,), (9500,)
# Before about this one there was no --fit, and the context was 4096 unless given.
FITS_ITSELF = (7400,)
FIT_CONTEXT, FIT_TARGET_MIB = 4096, 1024
DRAFT_MODEL = ("model-draft", "spec-draft-model")
EXPERTS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
MOST_SLOTS = 4096


def other_models(given: Given) -> list[str]:
    adapters = [path for flag in given.all("lora") for value in flag.values[:1] for path in value.split(",")]
    return list(filter(None, [given.text("mmproj"), given.text(*DRAFT_MODEL), *adapters]))


def estimate(case: Case) -> Estimate:
    given = case.given
    if case.nodes > 1 or given.has("rpc"):
        return unknown(
            case.cards, "everything, since llama.cpp divides a model among hosts by what is free; set `memory`"
        )
    settings = _settings(case)
    needs, host = _needs(case, settings)
    gaps = list(_gaps(case, settings))
    for need in needs:
        need.unknown |= set(PARTS) - {WEIGHTS} if case.flags_are_hidden else set()
    shrinks = not (case.context or given.has("ctx-size") or _is_before_fit(given)) and given.switch("fit") is not False
    shortest = min(settings.context or 0, given.positive("fit-ctx") or FIT_CONTEXT)
    least = _needs(case, replace(settings, context=shortest))[0] if shrinks else needs
    shares = []
    for card, need, floor in zip(case.cards, needs, least, strict=True):
        claims = need.total
        if shrinks and claims and card.memory:
            claims = min(claims, max(floor.at_least, card.memory - FIT_TARGET_MIB))
        shares.append(Share(card, need, claims, card.memory, floor.at_least, need.total))
    return Estimate(
        tuple(shares),
        context=settings.context,
        host_mib=host.at_least,
        assumptions=tuple(_assumptions(case, settings, shrinks=shrinks)),
        gaps=tuple(gaps),
        adapts=given.text("gpu-layers") == "auto"
        or (not given.has("gpu-layers") and bool(given.switch("fit") or given.has("fit-target"))),
    )


def _is_before_fit(given: Given) -> bool:
    return given.version is not None and given.version < FITS_ITSELF


def _settings(case: Case) -> Settings:
    given, shape = case.given, case.model.shape
    trained = shape.trained_context if shape else None
    default = FIT_CONTEXT if _is_before_fit(given) and not given.has("ctx-size") else trained
    slots, batch = given.positive("parallel"), given.positive("batch-size") or 2048
    if (slots or 0) > MOST_SLOTS:
        raise given.odd("parallel", "a plausible number of slots")
    is_lean = given.version is not None and given.version >= LEAN_GRAPH
    draft_length = given.positive("spec-draft-n-max", "draft-max", "draft") or (3 if is_lean else 16)
    return Settings(
        context=case.context or given.positive("ctx-size") or default,
        slots=slots or 4,
        unified=slots is None or bool(given.switch("kv-unified")),
        key_bytes=_cache_bytes(given, "cache-type-k"),
        value_bytes=_cache_bytes(given, "cache-type-v"),
        ubatch=min(batch, given.positive("ubatch-size") or 512),
        flash_attention=given.switch("flash-attn") is not False,
        swa_full=bool(given.switch("swa-full")),
        rollback_copies=draft_length if re.search("mtp|eagle", given.text("spec-type") or "") else 0,
        gpu_layers=_layer_count(given, "gpu-layers"),
        split=_split(case),
        overrides=tuple(_overrides(case)),
        cache_on_gpu=given.switch("kv-offload") is not False,
        latent_has_values=given.version is not None and given.version < LATENT_ONLY,
        reserves_all_logits=not is_lean,
    )


def _cache_bytes(given: Given, *names: str) -> float:
    if (kind := given.text(*names) or "f16") not in CACHE_BYTES:
        raise given.odd(names[0], "a cache type whose size hostctl knows", *names)
    return CACHE_BYTES[kind]


def _layer_count(given: Given, *names: str) -> int | None:
    count = None if given.text(*names) in ("auto", "all") else given.count(*names)
    return None if count is None or count < 0 else count


def proportions(given: Given) -> list[float]:
    parts = re.split("[,/]+", text.strip(",/")) if (text := given.text("tensor-split")) else []
    if not all(re.fullmatch(r" *[0-9]{0,9}\.?[0-9]{1,20} *", part) for part in parts):
        raise given.odd("tensor-split", "a list of numbers")
    return list(map(float, parts))


def _split(case: Case) -> tuple[float, ...]:
    count, asked = len(case.cards), proportions(case.given)
    if case.given.text("split-mode") == "none":
        main = min(case.given.positive("main-gpu") or 0, count - 1)
        return tuple(float(index == main) for index in range(count))
    if len(asked) == count and any(asked):
        return tuple(asked)
    sizes = [card.memory or 0 for card in case.cards]
    return tuple(sizes) if all(sizes) else (1,) * count


def _overrides(case: Case) -> Iterator[tuple[re.Pattern[str], int | None]]:
    given = case.given
    for flag in given.all("override-tensor", "cpu-moe", "n-cpu-moe"):
        if flag.name == "cpu-moe" and given.switch("cpu-moe"):
            yield re.compile(EXPERTS), None
        elif flag.name == "n-cpu-moe" and (count := min(given.positive("n-cpu-moe") or 0, 1024)):
            yield re.compile(rf"blk\.({'|'.join(map(str, range(count)))}){EXPERTS}"), None
        elif flag.name == "override-tensor":
            for pattern, _, buffer in (rule.rpartition("=") for rule in "".join(flag.values[:1]).split(",")):
                gpu = re.fullmatch(r"[A-Za-z]+(\d{1,3})", buffer)
                try:
                    yield re.compile(pattern), min(int(gpu[1]), len(case.cards) - 1) if gpu else None
                except re.error:
                    raise given.odd("override-tensor", "a pattern that hostctl can read") from None


def _needs(case: Case, settings: Settings) -> tuple[list[Need], Need]:
    shape, given = case.model.shape, case.given
    needs, host = sums.allocations(case.model, settings)
    for card, need in zip(case.cards, needs, strict=True):
        need.mib[OVERHEAD] += RUNTIME_MIB * (not case.is_on_cpu)
        if shape and (card.vendor == "amd" or not settings.reserves_all_logits):
            need.add(OVERHEAD if settings.reserves_all_logits else COMPUTE, sums.expanded_cache_bytes(shape, settings))
    needs[-1].add(OVERHEAD, _mtp_context_bytes(case, settings))
    for name, facts in case.others.items():
        if name == given.text(*DRAFT_MODEL):
            drafts, on_host = sums.allocations(facts, _draft_settings(given, settings))
            for need, draft in zip([*needs, host], [*drafts, on_host], strict=True):
                need.include(draft)
            continue
        is_projector = name == given.text("mmproj")
        holder = host if is_projector and given.switch("mmproj-offload") is False else needs[0]
        holder.add(WEIGHTS, facts.size or 0)
        holder.mib[OVERHEAD] += PROJECTOR_MIB * is_projector
        holder.unknown |= set() if facts.size else {WEIGHTS}
    if given.has("mmproj-url", "hf-repo-draft", "spec-draft-hf", "hfd", "hfrd"):
        needs[0].unknown |= {WEIGHTS, KV_CACHE}
    if case.cards[0].unified or case.is_on_cpu:
        # One memory holds both. Of a tied embedding, the host's is only the mapped file.
        host.mib[WEIGHTS] = max(0, min(host.mib[WEIGHTS], _file_mib(case) - sum(need.mib[WEIGHTS] for need in needs)))
        needs[0].include(host)
        return needs, Need()
    return needs, host


def _file_mib(case: Case) -> float:
    return sum(facts.size or 0 for facts in (case.model, *case.others.values())) / MIB


def _draft_settings(given: Given, settings: Settings) -> Settings:
    on_cpu = given.text("device-draft", "spec-draft-device") == "none"
    return replace(
        settings,
        context=given.positive("ctx-size-draft", "cd") or settings.context,
        key_bytes=_cache_bytes(given, "cache-type-k-draft", "spec-draft-type-k"),
        value_bytes=_cache_bytes(given, "cache-type-v-draft", "spec-draft-type-v"),
        gpu_layers=0 if on_cpu else _layer_count(given, "gpu-layers-draft", "spec-draft-ngl"),
        rollback_copies=0,
        overrides=(),
    )


def _mtp_context_bytes(case: Case, settings: Settings) -> float:
    """The draft head has a context of its own, with a cache and a graph."""
    shape = case.model.shape
    if "mtp" not in (case.given.text("spec-type") or "") or shape is None or shape.full_attention is None:
        return 0
    own = _draft_settings(case.given, settings)
    cache = sums.cache_bytes(shape.full_attention, shape, own) * (shape.mtp_layers or 1)
    return cache + (sums.compute_bytes(shape, own) or 0)


def _gaps(case: Case, settings: Settings) -> Iterator[str]:
    model = case.model
    if case.flags_are_hidden:
        yield "all but the weights, since the image's entrypoint decides the flags; set `memory`"
    if model.shape and not settings.context:
        yield "the cache, since there is no --ctx-size and the model names no context length"
    if model.shape and sums.compute_bytes(model.shape, settings) is None:
        yield "compute, since the model is an encoder, or its hidden size, vocabulary or number of heads is missing"
    if (
        model.size
        and not model.tensors
        and (settings.overrides or (not model.shape and settings.gpu_layers is not None))
    ):
        yield "the weights, since only the file's header says which of them stay on the CPU"
    if case.given.has("mmproj-url", "hf-repo-draft", "spec-draft-hf", "hfd", "hfrd"):
        yield "what llama.cpp downloads by itself, a projector or a draft; name it by its path"


def _assumptions(case: Case, settings: Settings, *, shrinks: bool) -> Iterator[str]:
    given, shape, several = case.given, case.model.shape, len(case.cards) > 1
    expanded = sums.expanded_cache_bytes(shape, settings) / MIB if shape else 0
    mtp = _mtp_context_bytes(case, settings) / MIB
    said = {
        "no --ctx-size: the trained context, which a build with --fit shortens to what is free": shrinks,
        "no --parallel: 4 slots that share one cache": not given.has("parallel"),
        "no --gpu-layers: every layer is on the GPU": not given.has("gpu-layers") and not case.is_on_cpu,
        "flash attention is on": given.text("flash-attn") == "auto" or not given.has("flash-attn"),
        "the layers are of one size, and a 4.5-bit input embedding stays on the host": shape and not case.model.tensors,
        "the build's number is unknown, so compute is that of a build before b9500; later ones take less": (
            given.version is None
        ),
        "the build keeps no V beside the latent, as from January 2026": shape
        and shape.latent_rank
        and not given.version,
        f"the runtime takes {RUNTIME_MIB} MiB on each GPU, which no log itemises": not case.is_on_cpu,
        f"overhead has {expanded:,.0f} MiB for HIP's 16-bit copy of a layer's cache; in use it can grow past that": (
            expanded and case.cards[0].vendor == "amd" and settings.reserves_all_logits
        ),
        f"overhead has {mtp:,.0f} MiB for the MTP head's own context": mtp,
        f"the state has {settings.rollback_copies} more copies, to undo a draft": settings.rollback_copies,
        f"overhead has {PROJECTOR_MIB} MiB for the projector's graph": given.has("mmproj"),
        "across GPUs, compute is rough: it can be some hundred MiB off": several,
        "layers are divided by the size of each GPU": several and len(proportions(given)) != len(case.cards),
        "a split by rows or tensors is counted as one by layers": given.text("split-mode") in ("row", "tensor"),
        "memory is unified, so what stays on the CPU counts too": case.cards[0].unified,
    }
    yield from (text for text, applies in said.items() if applies)
