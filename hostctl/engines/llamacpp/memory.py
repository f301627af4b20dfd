"""llama.cpp takes what its models and flags add up to."""

from collections.abc import Iterator
from dataclasses import replace

from hostctl.engines.llamacpp import auto_fit, coverage
from hostctl.engines.llamacpp.allocations import (
    allocate,
    cache_bytes,
    compute_bytes,
    expanded_cache_bytes,
    weights_are_known,
)
from hostctl.engines.llamacpp.footprint import build_footprint, cpu_share
from hostctl.engines.llamacpp.overhead import least_runtime_mib, runtime_mib
from hostctl.engines.llamacpp.settings import (
    ServerSettings,
    draft_settings,
    read_settings,
    request_context,
    tensor_split,
)
from hostctl.engines.memory.estimate import (
    COMPUTE,
    KV_CACHE,
    MIB,
    OVERHEAD,
    PARTS,
    WEIGHTS,
    Device,
    Estimate,
    GpuEstimate,
    Need,
    unknown_estimate,
)
from hostctl.engines.memory.rule import EstimateInput, MemoryRule
from hostctl.engines.memory.shape import Shape
from hostctl.engines.parsed_flags import ParsedFlags

PROJECTOR_MIB = 400
DRAFT_MODEL_FLAGS = ("model-draft", "spec-draft-model")
DOWNLOAD_FLAGS = ("mmproj-url", "hf-repo-draft", "spec-draft-hf", "hfd", "hfrd")


class LlamaCppMemory(MemoryRule):
    context_flag = "ctx-size"
    offload_flag = "gpu-layers or n-cpu-moe"
    whole_model_setting = "gpu-layers: 999"
    understood_flags = (*coverage.COUNTED_FLAGS, *coverage.NEUTRAL_FLAGS)

    def estimate(self, inputs: EstimateInput) -> Estimate:
        if inputs.nodes > 1 or inputs.flags.has("rpc"):
            why = "everything, since llama.cpp divides a model among hosts by what is free; set `memory`"
            return unknown_estimate(inputs.devices, why)
        settings = read_settings(inputs)
        needs, host = _needs(inputs, settings)
        if inputs.flags_are_hidden:
            for need in needs:
                need.unknown |= set(PARTS) - {WEIGHTS}
        smallest_needs = needs
        if (shortest := auto_fit.shortest_context(inputs, settings)) is not None:
            smallest_needs, _ = _needs(inputs, replace(settings, context=shortest))
        per_gpu = tuple(_per_gpu(inputs, settings, needs, smallest_needs))
        moves_layers = auto_fit.moves_layers(inputs, settings)
        environment_doubts = list(coverage.doubts_about_environment(inputs.flags))
        knows_the_flags = not environment_doubts and not self.doubts_about_flags(inputs.flags)
        return Estimate(
            per_gpu,
            context=settings.context,
            request_context=request_context(inputs, settings),
            host_mib=host.at_least,
            assumptions=(
                *_assumed_defaults(inputs, settings),
                *_assumed_sizes(inputs, settings),
                *_assumed_placement(inputs),
            ),
            gaps=tuple(_gaps(inputs, settings)),
            doubts=(*environment_doubts, *coverage.doubts_about_model(inputs.model)),
            spills_to_cpu=moves_layers,
            cpu_share=cpu_share(per_gpu, smallest_needs) if moves_layers else 0,
            footprint=build_footprint(
                inputs, per_gpu, smallest_needs, moves_layers=moves_layers, knows_the_flags=knows_the_flags
            ),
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


def _per_gpu(
    inputs: EstimateInput, settings: ServerSettings, needs: list[Need], smallest_needs: list[Need]
) -> Iterator[GpuEstimate]:
    moves_layers = auto_fit.moves_layers(inputs, settings)
    shortens = auto_fit.shortest_context(inputs, settings) is not None
    margins = auto_fit.margins_mib(inputs)
    for device, need, smallest, margin in zip(inputs.devices, needs, smallest_needs, margins, strict=True):
        claims = need.total
        if claims and device.usable and moves_layers:
            claims = min(claims, max(0, device.usable - margin))
        elif claims and device.usable and shortens:
            claims = min(claims, max(smallest.at_least, device.usable - margin))
        yield GpuEstimate(
            device=device,
            need=need,
            claims=claims,
            budget=device.memory,
            least=smallest.at_least - _uncertain_mib(inputs, settings, device, smallest),
            wanted=need.total,
            margin=margin if moves_layers else 0,
        )


def _uncertain_mib(inputs: EstimateInput, settings: ServerSettings, device: Device, need: Need) -> float:
    """Return the part of a need that another card, or another build, may do without."""
    uncertain = need.mib[OVERHEAD] - least_runtime_mib(device)
    shape = inputs.model.shape
    if shape and inputs.flags.version is None:
        uncertain += max(0, need.mib[COMPUTE] - _lean_compute_mib(shape, settings))
    return uncertain


def _needs(inputs: EstimateInput, settings: ServerSettings) -> tuple[list[Need], Need]:
    """Return the need on each device, and in the host's memory."""
    shape = inputs.model.shape
    needs, host = allocate(inputs.model, settings)
    for device, need in zip(inputs.devices, needs, strict=True):
        need.mib[OVERHEAD] += runtime_mib(device, shape, settings)
        if shape and not settings.reserves_all_logits:
            need.add_bytes(COMPUTE, expanded_cache_bytes(shape, settings))
        elif shape and device.vendor == "amd":
            need.add_bytes(OVERHEAD, expanded_cache_bytes(shape, settings))
        elif shape and inputs.flags.version is None and not inputs.is_on_cpu:
            need.mib[OVERHEAD] += max(0, _lean_compute_mib(shape, settings) - need.mib[COMPUTE])
        if cache_mib := inputs.flags.positive("moe-cache-mib"):
            need.mib[OVERHEAD] += cache_mib / len(needs)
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


def _lean_compute_mib(shape: Shape, settings: ServerSettings) -> float:
    """Return the compute buffer of a later build, which a build of unknown number may be."""
    lean = replace(settings, reserves_all_logits=False)
    return ((compute_bytes(shape, lean) or 0) + expanded_cache_bytes(shape, lean)) / MIB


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
    if not settings.loads_mtp or shape is None or shape.full_attention is None:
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


def _assumed_defaults(inputs: EstimateInput, settings: ServerSettings) -> Iterator[str]:
    flags = inputs.flags
    shape = inputs.model.shape
    if auto_fit.shortest_context(inputs, settings) is not None:
        yield "no --ctx-size: the trained context, which a build with --fit shortens to what is free"
    if not flags.has("parallel"):
        yield "no --parallel: 4 slots that share one cache"
    if auto_fit.moves_layers(inputs, settings):
        margin = auto_fit.margins_mib(inputs)[0]
        yield f"llama.cpp places the layers itself: it moves some to the CPU unless {margin:,} MiB stay free"
    elif not flags.has("gpu-layers") and not inputs.is_on_cpu:
        yield "no --gpu-layers: every layer is on the GPU"
    if flags.text("flash-attn") == "auto" or not flags.has("flash-attn"):
        yield "flash attention is on"
    if shape and not inputs.model.tensors:
        yield "the layers are of one size, and a 4.5-bit input embedding stays on the host"
    if flags.version is None:
        yield "the runtime has no `version` that hostctl can read, so compute is the most that any build takes"
        if shape and shape.latent_rank:
            yield "the build keeps no V beside the latent, as from January 2026"


def _assumed_sizes(inputs: EstimateInput, settings: ServerSettings) -> Iterator[str]:
    shape = inputs.model.shape
    if not inputs.is_on_cpu:
        runtime = runtime_mib(inputs.devices[0], shape, settings)
        yield f"the runtime takes {runtime:,.0f} MiB on each GPU, which no log itemises"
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
