"""vLLM claims a share of each GPU's whole memory, and starts if that holds the weights and one full request."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from hostctl.engines.memory.estimate import (
    KV_CACHE,
    MIB,
    OVERHEAD,
    STATE,
    WEIGHTS,
    Device,
    Estimate,
    GpuEstimate,
    Need,
    round_up,
)
from hostctl.engines.memory.rule import EstimateInput
from hostctl.engines.memory.shape import Layer
from hostctl.engines.parsed_flags import InvalidFlagValue, ParsedFlags
from hostctl.engines.pytorch import memory as shared
from hostctl.engines.pytorch.memory_flags import NEUTRAL_FLAGS
from hostctl.engines.pytorch.paged_cache import BLOCK_TOKENS, CacheSettings, RequestSize, state_bytes, token_bytes
from hostctl.engines.vllm.engine import PARALLEL_FLAGS
from hostctl.inventory.model.fleet import DRAFT

# Activations and the runtime take about this much. Each figure is in the middle of what logs show.
OVERHEAD_MIB = {"nvidia": 1024, "amd": 1792, "unified": 4608}
# No log shows less than this.
LEAST_OVERHEAD_MIB = 400
LARGE_GPU_MIB = 70 * 1024
POOL_FLAG = "kv-cache-memory-bytes"
CONTEXT_PARALLEL_FLAG = "decode-context-parallel-size"


class Pages(NamedTuple):
    """How the cache is divided. A block is one page for each layer of a group."""

    group_size: int
    block_tokens: int
    state_bytes: float
    """The page that holds one layer's recurrent state, or 0 if no layer has one."""


class VllmMemory(shared.GpuShareRule):
    context_flag = "max-model-len"
    share_flag = "gpu-memory-utilization"
    parallel_flags = PARALLEL_FLAGS
    partition_variable = "VLLM_PP_LAYER_PARTITION"
    config_override_flag = "hf-overrides"
    understood_flags = (
        *NEUTRAL_FLAGS, *PARALLEL_FLAGS, CONTEXT_PARALLEL_FLAG, POOL_FLAG, context_flag, "gpu-mem.*", "dtype",
        "quantization", "kv-cache-dtype", "cpu-offload-gb", "speculative-config.*", "language-model-only", "block-size",
        "mamba-(ssm-)?cache-dtype", "enable-(prefix-caching|expert-parallel)", "max-num-batched-tokens",
        "disable-hybrid-kv-cache-manager", "rope-scaling",
    )  # fmt: skip

    def estimate(self, inputs: EstimateInput) -> Estimate:
        flags = inputs.flags
        if flags.has("num-gpu-blocks-override"):
            message = "--num-gpu-blocks-override sizes the cache in blocks, which hostctl does not follow"
            raise InvalidFlagValue("num-gpu-blocks-override", message)
        inputs = shared.with_config_file(inputs)
        asked = None if flags.text("max-model-len") == "auto" else flags.positive("max-model-len")
        context = inputs.context or asked or self.default_context(inputs)
        shortens_context = not inputs.context and flags.text("max-model-len") in ("auto", "-1")
        share = self.stated_share(flags)
        if share is None and not inputs.flags_are_hidden:
            share = default_share(flags)
        layout = self.layout(inputs)
        weights = self._weights(inputs)
        settings = cache_settings(inputs, context) if context else None

        per_gpu = []
        host_mib = 0.0
        for device, need in zip(inputs.devices, self.needs(inputs, layout, weights, settings), strict=True):
            need.mib[OVERHEAD] = _overhead_mib(device)
            host_mib += shared.offload_weights(need, device, flags)
            if pool_bytes := flags.positive(POOL_FLAG):
                per_gpu.append(_with_pool(device, need, pool_bytes / MIB, shortens_context=shortens_context))
            else:
                per_gpu.append(_with_share(device, need, share, shortens_context=shortens_context))
        return Estimate(
            tuple(per_gpu),
            context=context,
            host_mib=host_mib,
            assumptions=(*shared.common_assumptions(inputs, layout), *self._assumptions(inputs, share)),
            gaps=tuple(shared.common_gaps(inputs, weights, context)),
        )

    def other_models(self, flags: ParsedFlags) -> list[str]:
        draft = flags.mapping("speculative-config").get("model")
        return [draft] if isinstance(draft, str) and ("/" in draft or draft == DRAFT) else []

    def budget_flag(self, flags: ParsedFlags) -> str:
        return POOL_FLAG if flags.has(POOL_FLAG) else self.share_flag

    def request_size(self, layers: Sequence[Layer], settings: CacheSettings) -> RequestSize:
        attentions = Counter(layer.attention for layer in layers if layer.attention)
        states = Counter(layer.state for layer in layers if layer.state)
        group_size, block_tokens, page_bytes = cache_pages(layers, settings)

        cache = 0.0
        for attention, count in attentions.items():
            tokens = round_up(math.ceil(settings.context / settings.context_parallel), block_tokens)
            if attention.window and settings.trims_to_window:
                reach = min(attention.window - 1 + settings.batched_tokens, settings.context)
                tokens = round_up(reach, block_tokens) + block_tokens
            cache += round_up(count, group_size) * tokens * token_bytes(attention, settings)

        pages = (2 if settings.prefix_caching else 1) + settings.draft_tokens
        recurrent_layers = sum(round_up(count, group_size) for count in states.values())
        return RequestSize(cache=cache, state=recurrent_layers * pages * page_bytes)

    def _weights(self, inputs: EstimateInput) -> shared.LoadedWeights:
        flags = inputs.flags
        drafts = self.other_models(flags)
        loads_mtp = not drafts and "mtp" in str(flags.mapping("speculative-config").get("method"))
        weights = self.own_weights(inputs, loads_vision=not flags.switch("language-model-only"), loads_mtp=loads_mtp)
        if flags.has("enable-expert-parallel") and self.parallel_sizes(flags).data > 1:
            # The experts are divided among the copies, and the other weights are not.
            weights = replace(weights, size=0, is_certain=False)
        return shared.with_draft(weights, inputs.other_models.get(drafts[0]) if drafts else None)

    def _assumptions(self, inputs: EstimateInput, share: float | None) -> Iterator[str]:
        flags = inputs.flags
        layers = inputs.model.shape.layers if inputs.model.shape else ()
        device = inputs.devices[0]
        if share and not flags.has(self.share_flag, POOL_FLAG):
            whose = (
                "this release's default" if flags.version else "the default of 0.20 to 0.33; later releases take all"
            )
            yield f"no --gpu-memory-utilization: {share}, {whose}"
        if self.default_context(inputs) and not flags.has("max-model-len"):
            yield "no --max-model-len: the trained context"
        if any(layer.state for layer in layers) and flags.switch("enable-prefix-caching") is None:
            yield "prefix caching is off, as by default for a hybrid"
        has_sliding_layers = any(layer.attention and layer.attention.window for layer in layers)
        if has_sliding_layers and not flags.has("max-num-batched-tokens"):
            yield "--max-num-batched-tokens is the default for such a GPU"
        yield f"overhead, with compute in it, is {_overhead_mib(device):,} MiB on each GPU; logs show 400 to 5,900"
        if device.unified and flags.has("cpu-offload-gb"):
            yield "memory is unified, so --cpu-offload-gb frees nothing"


def cache_pages(layers: Sequence[Layer], settings: CacheSettings) -> Pages:
    """Layers of a kind form groups of one size, the last of them padded, and all groups share one page size."""
    attentions = Counter(layer.attention for layer in layers if layer.attention)
    states = Counter(layer.state for layer in layers if layer.state)
    counts = [*attentions.values(), *states.values()] or [1]
    group_size = max(counts) if max(counts) < 1.5 * min(counts) else min(counts)

    page_bytes = max((state_bytes(state, settings, settings.draft_tokens) for state in states), default=0)
    largest_token = max((token_bytes(attention, settings) for attention in attentions), default=0)
    block_tokens = settings.block_tokens
    if page_bytes and largest_token:
        # A block of the cache grows until it is as large as a state.
        block_tokens = max(block_tokens, round_up(math.ceil(page_bytes / largest_token), BLOCK_TOKENS))
        page_bytes = block_tokens * largest_token
    return Pages(group_size, block_tokens, page_bytes)


def default_share(flags: ParsedFlags) -> float:
    if flags.is_from((0, 34)):
        return 1.0
    if flags.is_before((0, 20)):
        return 0.9
    return 0.92


def cache_settings(inputs: EstimateInput, context: int) -> CacheSettings:
    flags = inputs.flags
    shape = inputs.model.shape
    draft_tokens = str(flags.mapping("speculative-config").get("num_speculative_tokens", 0))
    if not (draft_tokens.isascii() and draft_tokens.isdigit() and len(draft_tokens) < 5):
        raise flags.invalid("speculative-config", expected="one with a count in num_speculative_tokens")
    ssm_type = flags.text("mamba-ssm-cache-dtype", "mamba-cache-dtype") or "auto"
    ssm_is_f32 = ssm_type == "float32" or (ssm_type == "auto" and shape is not None and shape.ssm_is_f32)
    is_large_gpu = (inputs.devices[0].memory or 0) >= LARGE_GPU_MIB
    return CacheSettings(
        context=context,
        context_parallel=min(flags.positive(CONTEXT_PARALLEL_FLAG) or 1, len(inputs.devices) * inputs.nodes),
        cache_bytes=shared.cache_element_bytes(inputs),
        ssm_bytes=4 if ssm_is_f32 else 2,
        draft_tokens=int(draft_tokens),
        batched_tokens=flags.positive("max-num-batched-tokens") or (8192 if is_large_gpu else 2048),
        prefix_caching=bool(flags.switch("enable-prefix-caching")),
        block_tokens=flags.positive("block-size") or BLOCK_TOKENS,
        trims_to_window=not flags.switch("disable-hybrid-kv-cache-manager"),
    )


def _overhead_mib(device: Device) -> int:
    if device.unified:
        return OVERHEAD_MIB["unified"]
    return OVERHEAD_MIB[device.vendor or "nvidia"]


def _with_share(device: Device, need: Need, share: float | None, *, shortens_context: bool) -> GpuEstimate:
    budget = share * device.memory if share and device.memory else None
    least = need.mib[WEIGHTS] + LEAST_OVERHEAD_MIB
    if not shortens_context:
        least += need.mib[KV_CACHE] + need.mib[STATE]
    return GpuEstimate(device=device, need=need, claims=budget, budget=budget, least=least, wanted=need.total)


def _with_pool(device: Device, need: Need, pool_mib: float, *, shortens_context: bool) -> GpuEstimate:
    """A pool of a stated size replaces the share. The request must fit in the pool, and the pool on the GPU."""
    fixed = need.mib[WEIGHTS] + need.mib[OVERHEAD]
    request = need.mib[KV_CACHE] + need.mib[STATE]
    claims = None if WEIGHTS in need.unknown else fixed + pool_mib
    if request > pool_mib and not shortens_context:
        return GpuEstimate(
            device=device, need=need, claims=claims, budget=fixed + pool_mib, least=fixed + request, wanted=need.total
        )
    least = need.mib[WEIGHTS] + LEAST_OVERHEAD_MIB + pool_mib
    wanted = None if need.total is None else claims
    return GpuEstimate(device=device, need=need, claims=claims, budget=device.memory, least=least, wanted=wanted)


MEMORY_RULE = VllmMemory()
