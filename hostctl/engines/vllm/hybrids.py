"""The settings that vLLM refuses for a model with layers of several kinds, mostly once its weights have loaded."""

from collections.abc import Iterator
from dataclasses import replace

from hostctl.engines.checks import ERROR, WARNING, EngineFinding
from hostctl.engines.memory import estimate_input, predict
from hostctl.engines.memory.estimate import MIB, OVERHEAD, WEIGHTS
from hostctl.engines.memory.rule import EstimateInput
from hostctl.engines.memory.shape import Shape
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.engines.pytorch.paged_cache import CacheSettings
from hostctl.engines.vllm.memory import (
    LARGE_GPU_MIB,
    LEAST_OVERHEAD_MIB,
    MEMORY_RULE,
    POOL_FLAG,
    Pages,
    cache_pages,
    cache_settings,
)
from hostctl.inventory.model.fleet import Gpu, Service

# Each range starts at the first release that is known to have the rule, and ends before the first that has not.
REFUSES_OFFLOAD = ((0, 17), (0, 20))
NEEDS_A_BLOCK_IN_A_BATCH = ((0, 17), (0, 27))
FIRST_TO_COUNT_BLOCKS = (0, 20)
USUAL_SEQUENCES = 256
SEQUENCES_ON_A_LARGE_GPU = 1024


def refused_settings(service: Service, nodes: int) -> Iterator[EngineFinding]:
    inputs = estimate_input(service, service.gpus, nodes)
    shape = inputs.model.shape
    if shape is None or not service.gpus or inputs.flags_are_hidden or inputs.flags.has("config"):
        return
    yield from _offload(inputs.flags, shape)
    layout = MEMORY_RULE.layout(inputs)
    layers = [shape.layers[index] for index in layout.layers_in(layout.stage_on(0), len(shape.layers))]
    settings = replace(cache_settings(inputs, context=1), tensor_parallel=layout.tensor)
    pages = cache_pages(layers, settings)
    if pages.state_bytes:
        yield from _block_exceeds_batch(inputs, pages, settings)
        yield from _too_few_blocks(service, inputs, pages)


def _offload(flags: ParsedFlags, shape: Shape) -> Iterator[EngineFinding]:
    first, fixed = REFUSES_OFFLOAD
    if not (flags.is_from(first) and flags.is_before(fixed) and flags.number("cpu-offload-gb")):
        return
    has_states = any(layer.state for layer in shape.layers) and shape.full_attention is not None
    windows = {layer.attention.window for layer in shape.layers if layer.attention}
    if has_states or (len(windows) > 1 and not flags.switch("disable-hybrid-kv-cache-manager")):
        message = "before 0.20, vLLM loads a model with layers of several kinds and then refuses cpu-offload-gb"
        yield EngineFinding(message, "upgrade to 0.20 or later, or remove cpu-offload-gb", ERROR)


def _block_exceeds_batch(inputs: EstimateInput, pages: Pages, settings: CacheSettings) -> Iterator[EngineFinding]:
    flags = inputs.flags
    first, fixed = NEEDS_A_BLOCK_IN_A_BATCH
    if not (flags.is_from(first) and flags.is_before(fixed) and flags.switch("enable-prefix-caching")):
        return
    # Mamba 2 has another mode by default. Gated DeltaNet has only this one.
    is_aligned = flags.text("mamba-cache-mode") == "align" or "linear_num_value_heads" in inputs.model.config
    batch = settings.batched_tokens
    if not flags.has("max-num-batched-tokens") and _sizes_its_own_batch(flags):
        return
    if is_aligned and pages.block_tokens > batch:
        message = (
            f"with prefix caching, a cache block of this model has {pages.block_tokens} tokens, "
            f"and must fit in max-num-batched-tokens, which is {batch}"
        )
        yield EngineFinding(message, f"set max-num-batched-tokens to {pages.block_tokens} or more", ERROR)


def _too_few_blocks(service: Service, inputs: EstimateInput, pages: Pages) -> Iterator[EngineFinding]:
    """Each sequence takes a whole block for its recurrent state, and vLLM wants one for each that it may run."""
    flags = inputs.flags
    has_started = service.evidence.is_current and bool(service.evidence.measured_mib)
    if has_started or flags.is_before(FIRST_TO_COUNT_BLOCKS) or not _captures_whole_graphs(flags):
        return
    on_gpu = predict(service, service.gpus, inputs.nodes).per_gpu[0]
    if pool_bytes := flags.positive(POOL_FLAG):
        most_mib = likely_mib = pool_bytes / MIB
    elif on_gpu.budget and WEIGHTS not in on_gpu.need.unknown:
        most_mib = on_gpu.budget - on_gpu.need.mib[WEIGHTS] - LEAST_OVERHEAD_MIB
        likely_mib = on_gpu.budget - on_gpu.need.mib[WEIGHTS] - on_gpu.need.mib[OVERHEAD]
    else:
        return
    block_mib = pages.group_size * pages.state_bytes / MIB
    likely = int(likely_mib / block_mib)
    sequences = flags.positive("max-num-seqs") or _default_sequences(flags, service.gpus[0])
    if likely < 1 or sequences <= likely:
        return  # With no room at all, the model does not fit, which is another finding.
    source = "" if flags.has("max-num-seqs") else " by default"
    message = (
        f"max-num-seqs is {sequences}{source}, and this model's cache has room for about {likely} sequences, "
        "so vLLM would stop after the load"
    )
    is_certain = flags.version is not None and sequences > most_mib / block_mib
    yield EngineFinding(message, f"set max-num-seqs to {max(1, likely // 2)} or less", ERROR if is_certain else WARNING)


def _default_sequences(flags: ParsedFlags, gpu: Gpu) -> int:
    """It is never more than the release's own default. Some releases count a GB10 as large, and none an A100."""
    is_large = (gpu.memory or 0) >= LARGE_GPU_MIB and gpu.arch not in ("sm_80", "sm_121")
    sequences = SEQUENCES_ON_A_LARGE_GPU if is_large else USUAL_SEQUENCES
    return min(sequences, flags.positive("max-num-batched-tokens") or sequences)


def _sizes_its_own_batch(flags: ParsedFlags) -> bool:
    return flags.text("performance-mode") == "throughput" or flags.switch("enable-chunked-prefill") is False


def _captures_whole_graphs(flags: ParsedFlags) -> bool:
    if flags.switch("enforce-eager") or flags.has("O0", "O1") or flags.text("O", "optimization-level") in ("0", "1"):
        return False
    if flags.text("runner") == "pooling":
        return False
    compilation = flags.mapping("compilation-config") | flags.mapping("cc")
    return "FULL" in str(compilation.get("cudagraph_mode", "FULL")).upper()
