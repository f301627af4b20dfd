"""llama.cpp takes what its models and flags add up to."""

from collections.abc import Iterator
from dataclasses import replace

from hostctl.engines.llamacpp.allocations import (
    allocate,
    cache_bytes,
    compute_bytes,
    expanded_cache_bytes,
    weights_are_known,
)
from hostctl.engines.llamacpp.settings import (
    FIRST_WITH_FIT,
    SHORT_CONTEXT,
    ServerSettings,
    draft_settings,
    read_settings,
    tensor_split,
)
from hostctl.engines.memory.estimate import (
    COMPUTE,
    KV_CACHE,
    MIB,
    OVERHEAD,
    PARTS,
    WEIGHTS,
    Estimate,
    GpuEstimate,
    Need,
    unknown_estimate,
)
from hostctl.engines.memory.rule import EstimateInput, MemoryRule
from hostctl.engines.parsed_flags import ParsedFlags

RUNTIME_MIB = 500
PROJECTOR_MIB = 400
# --fit leaves this much of each GPU free.
FIT_TARGET_MIB = 1024
DRAFT_MODEL_FLAGS = ("model-draft", "spec-draft-model")
DOWNLOAD_FLAGS = ("mmproj-url", "hf-repo-draft", "spec-draft-hf", "hfd", "hfrd")


class LlamaCppMemory(MemoryRule):
    context_flag = "ctx-size"
    offload_flag = "gpu-layers or n-cpu-moe"

    def estimate(self, inputs: EstimateInput) -> Estimate:
        if inputs.nodes > 1 or inputs.flags.has("rpc"):
            why = "everything, since llama.cpp divides a model among hosts by what is free; set `memory`"
            return unknown_estimate(inputs.devices, why)
        settings = read_settings(inputs)
        needs, host = _needs(inputs, settings)
        if inputs.flags_are_hidden:
            for need in needs:
                need.unknown |= set(PARTS) - {WEIGHTS}
        return Estimate(
            tuple(_per_gpu(inputs, settings, needs)),
            context=settings.context,
            host_mib=host.at_least,
            assumptions=(
                *_assumed_defaults(inputs),
                *_assumed_sizes(inputs, settings),
                *_assumed_placement(inputs),
            ),
            gaps=tuple(_gaps(inputs, settings)),
            spills_to_cpu=_spills_to_cpu(inputs.flags),
        )

    def other_models(self, flags: ParsedFlags) -> list[str]:
        paths = [flags.text("mmproj"), flags.text(*DRAFT_MODEL_FLAGS)]
        for flag in flags.matching("lora"):
            if flag.values:
                paths += flag.values[0].split(",")
        return [path for path in paths if path]

    def gpus_asked_for(self, flags: ParsedFlags) -> int:
        if flags.has("device"):
            return len((flags.text("device") or "").split(","))
        return len(tensor_split(flags)) or 1


def _shortens_context(inputs: EstimateInput) -> bool:
    """Whether --fit will shorten the context to what is free, as it does if no context is given."""
    flags = inputs.flags
    if inputs.context or flags.has("ctx-size") or flags.is_before(FIRST_WITH_FIT):
        return False
    return flags.switch("fit") is not False


def _spills_to_cpu(flags: ParsedFlags) -> bool:
    if flags.has("gpu-layers"):
        return flags.text("gpu-layers") == "auto"
    return bool(flags.switch("fit")) or flags.has("fit-target")


def _per_gpu(inputs: EstimateInput, settings: ServerSettings, needs: list[Need]) -> Iterator[GpuEstimate]:
    shortens = _shortens_context(inputs)
    shortest_context = min(settings.context or 0, inputs.flags.positive("fit-ctx") or SHORT_CONTEXT)
    smallest_needs = needs
    if shortens:
        smallest_needs, _ = _needs(inputs, replace(settings, context=shortest_context))
    for device, need, smallest in zip(inputs.devices, needs, smallest_needs, strict=True):
        claims = need.total
        if shortens and claims and device.memory:
            claims = min(claims, max(smallest.at_least, device.memory - FIT_TARGET_MIB))
        yield GpuEstimate(
            device=device, need=need, claims=claims, budget=device.memory, least=smallest.at_least, wanted=need.total
        )


def _needs(inputs: EstimateInput, settings: ServerSettings) -> tuple[list[Need], Need]:
    """Return the need on each device, and in the host's memory."""
    shape = inputs.model.shape
    needs, host = allocate(inputs.model, settings)
    for device, need in zip(inputs.devices, needs, strict=True):
        if not inputs.is_on_cpu:
            need.mib[OVERHEAD] += RUNTIME_MIB
        if shape and not settings.reserves_all_logits:
            need.add_bytes(COMPUTE, expanded_cache_bytes(shape, settings))
        elif shape and device.vendor == "amd":
            need.add_bytes(OVERHEAD, expanded_cache_bytes(shape, settings))
    needs[-1].add_bytes(OVERHEAD, _mtp_context_bytes(inputs, settings))
    _add_other_models(inputs, settings, needs, host)
    if inputs.devices[0].unified or inputs.is_on_cpu:
        # One memory holds both. The host's part of a tied embedding is only the mapped file, so it counts once.
        files_mib = sum(model.size or 0 for model in (inputs.model, *inputs.other_models.values())) / MIB
        not_on_gpus = files_mib - sum(need.mib[WEIGHTS] for need in needs)
        host.mib[WEIGHTS] = max(0, min(host.mib[WEIGHTS], not_on_gpus))
        needs[0].include(host)
        return needs, Need()
    return needs, host


def _add_other_models(inputs: EstimateInput, settings: ServerSettings, needs: list[Need], host: Need) -> None:
    flags = inputs.flags
    for name, model in inputs.other_models.items():
        if name == flags.text(*DRAFT_MODEL_FLAGS):
            draft_needs, draft_on_host = allocate(model, draft_settings(flags, settings))
            for need, draft_need in zip(needs, draft_needs, strict=True):
                need.include(draft_need)
            host.include(draft_on_host)
            continue
        is_projector = name == flags.text("mmproj")
        holder = host if is_projector and flags.switch("mmproj-offload") is False else needs[0]
        if model.size:
            holder.add_bytes(WEIGHTS, model.size)
        else:
            holder.unknown.add(WEIGHTS)
        if is_projector:
            holder.mib[OVERHEAD] += PROJECTOR_MIB
    if flags.has(*DOWNLOAD_FLAGS):
        needs[0].unknown |= {WEIGHTS, KV_CACHE}


def _mtp_context_bytes(inputs: EstimateInput, settings: ServerSettings) -> float:
    """Return the size of the MTP draft head's own context, which has a cache and a graph."""
    shape = inputs.model.shape
    if "mtp" not in (inputs.flags.text("spec-type") or "") or shape is None or shape.full_attention is None:
        return 0
    own = draft_settings(inputs.flags, settings)
    cache = cache_bytes(shape.full_attention, shape, own) * (shape.mtp_layers or 1)
    return cache + (compute_bytes(shape, own) or 0)


def _gaps(inputs: EstimateInput, settings: ServerSettings) -> Iterator[str]:
    model = inputs.model
    if inputs.flags_are_hidden:
        yield "all but the weights, since the image's entrypoint decides the flags; set `memory`"
    if model.shape and not settings.context:
        yield "the cache, since there is no --ctx-size and the model names no context length"
    if model.shape and compute_bytes(model.shape, settings) is None:
        yield "compute, since the model is an encoder, or its hidden size, vocabulary or number of heads is missing"
    if model.size and not weights_are_known(model, settings):
        yield "the weights, since only the file's header says which of them stay on the CPU"
    if inputs.flags.has(*DOWNLOAD_FLAGS):
        yield "what llama.cpp downloads by itself, a projector or a draft; name it by its path"


def _assumed_defaults(inputs: EstimateInput) -> Iterator[str]:
    flags = inputs.flags
    shape = inputs.model.shape
    if _shortens_context(inputs):
        yield "no --ctx-size: the trained context, which a build with --fit shortens to what is free"
    if not flags.has("parallel"):
        yield "no --parallel: 4 slots that share one cache"
    if not flags.has("gpu-layers") and not inputs.is_on_cpu:
        yield "no --gpu-layers: every layer is on the GPU"
    if flags.text("flash-attn") == "auto" or not flags.has("flash-attn"):
        yield "flash attention is on"
    if shape and not inputs.model.tensors:
        yield "the layers are of one size, and a 4.5-bit input embedding stays on the host"
    if flags.version is None:
        yield "the build's number is unknown, so compute is that of a build before b9500; later ones take less"
        if shape and shape.latent_rank:
            yield "the build keeps no V beside the latent, as from January 2026"


def _assumed_sizes(inputs: EstimateInput, settings: ServerSettings) -> Iterator[str]:
    shape = inputs.model.shape
    if not inputs.is_on_cpu:
        yield f"the runtime takes {RUNTIME_MIB} MiB on each GPU, which no log itemises"
    expanded = expanded_cache_bytes(shape, settings) / MIB if shape else 0
    if expanded and inputs.devices[0].vendor == "amd" and settings.reserves_all_logits:
        yield f"overhead has {expanded:,.0f} MiB for HIP's 16-bit copy of a layer's cache; in use it can grow past that"
    if mtp_bytes := _mtp_context_bytes(inputs, settings):
        yield f"overhead has {mtp_bytes / MIB:,.0f} MiB for the MTP head's own context"
    if settings.rollback_copies:
        yield f"the state has {settings.rollback_copies} more copies, to undo a draft"
    if inputs.flags.has("mmproj"):
        yield f"overhead has {PROJECTOR_MIB} MiB for the projector's graph"


def _assumed_placement(inputs: EstimateInput) -> Iterator[str]:
    if len(inputs.devices) > 1:
        yield "across GPUs, compute is rough: it can be some hundred MiB off"
        if len(tensor_split(inputs.flags)) != len(inputs.devices):
            yield "layers are divided by the size of each GPU"
    if inputs.flags.text("split-mode") in ("row", "tensor"):
        yield "a split by rows or tensors is counted as one by layers"
    if inputs.devices[0].unified:
        yield "memory is unified, so what stays on the CPU counts too"


MEMORY_RULE = LlamaCppMemory()
