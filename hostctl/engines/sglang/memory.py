"""SGLang claims a share of the memory that is free at its start, and starts if that holds the weights."""

from collections.abc import Iterator, Sequence

from hostctl.engines.memory.estimate import KV_CACHE, OVERHEAD, STATE, WEIGHTS, Device, Estimate, GpuEstimate, Need
from hostctl.engines.memory.rule import EstimateInput
from hostctl.engines.memory.shape import Layer
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.engines.pytorch import memory as shared
from hostctl.engines.pytorch.memory_flags import NEUTRAL_FLAGS
from hostctl.engines.pytorch.paged_cache import CacheSettings, RequestSize, state_bytes, token_bytes
from hostctl.engines.pytorch.parallelism import ParallelSizes
from hostctl.engines.sglang.engine import PARALLEL_FLAGS

USUAL_SHARE = 0.88
GRAPHS_MIB = 2700
# In a hybrid model's pool, the state slots get this much for each part that the cache gets.
STATE_RATIO = 0.9
DRAFT_MODEL_FLAG = "speculative-draft-model-path"


class SglangMemory(shared.GpuShareRule):
    context_flag = "context-length"
    share_flag = "mem-fraction-static"
    parallel_flags = PARALLEL_FLAGS
    partition_variable = "SGLANG_PP_LAYER_PARTITION"
    config_override_flag = "json-model-override-args"
    quantization_flags = ("quantization", "torchao-config")
    understood_flags = (
        *NEUTRAL_FLAGS, *PARALLEL_FLAGS, *quantization_flags, context_flag, "mem-fraction.*", "dtype", "kv-cache-dtype",
        "cpu-offload-gb", "speculative-.*", "language-only", "max-total-tokens", "page-size", ".*mamba.*", ".*radix.*",
    )  # fmt: skip

    def estimate(self, inputs: EstimateInput) -> Estimate:
        flags = inputs.flags
        inputs = shared.with_config_file(inputs)
        context = inputs.context or flags.positive("context-length") or self.default_context(inputs)
        share = self.stated_share(flags)
        if share is None and not inputs.flags_are_hidden:
            share = USUAL_SHARE
        layout = self.layout(inputs)
        weights = self._weights(inputs)
        settings = _cache_settings(inputs, context) if context else None

        per_gpu = []
        host_mib = 0.0
        for device, need in zip(inputs.devices, self.needs(inputs, layout, weights, settings), strict=True):
            need.mib[OVERHEAD] = 0 if flags.has("disable-cuda-graph") else GRAPHS_MIB
            host_mib += shared.offload_weights(need, device, flags)
            per_gpu.append(_with_share(device, need, share, flags))
        return Estimate(
            tuple(per_gpu),
            context=context,
            host_mib=host_mib,
            assumptions=(*shared.common_assumptions(inputs, layout), *self._assumptions(inputs, share)),
            gaps=tuple(shared.common_gaps(inputs, weights, context)),
        )

    def other_models(self, flags: ParsedFlags) -> list[str]:
        draft = flags.text(DRAFT_MODEL_FLAG)
        return [draft] if draft else []

    def parallel_sizes(self, flags: ParsedFlags) -> ParallelSizes:
        """With data-parallel attention, the copies run on the GPUs that the tensors are divided among."""
        sizes = super().parallel_sizes(flags)
        return sizes._replace(data=1) if flags.has("enable-dp-attention") else sizes

    def request_size(self, layers: Sequence[Layer], settings: CacheSettings) -> RequestSize:
        """A sliding layer is counted whole, and the state is that of one slot."""
        per_token = sum(token_bytes(layer.attention, settings) for layer in layers if layer.attention)
        state = sum(state_bytes(layer.state, settings) for layer in layers if layer.state)
        return RequestSize(cache=per_token * settings.context, state=state)

    def _weights(self, inputs: EstimateInput) -> shared.LoadedWeights:
        flags = inputs.flags
        draft = flags.text(DRAFT_MODEL_FLAG)
        loads_mtp = not draft and (flags.text("speculative-algorithm") or "").upper() in ("EAGLE", "NEXTN")
        weights = self.own_weights(inputs, loads_vision=not flags.has("language-only"), loads_mtp=loads_mtp)
        return shared.with_draft(weights, inputs.other_models.get(draft) if draft else None)

    def _assumptions(self, inputs: EstimateInput, share: float | None) -> Iterator[str]:
        flags = inputs.flags
        layers = inputs.model.shape.layers if inputs.model.shape else ()
        yield "the GPU is empty at its start: the share is of what is free then"
        if share and not flags.has(self.share_flag):
            yield f"no --mem-fraction-static: {share}, near what SGLang chooses"
        if self.default_context(inputs) and not flags.has("context-length"):
            yield "no --context-length: the trained context"
        if layers:
            yield "it starts even if its cache is shorter than the context, and that is `tight`"
        if any(layer.state for layer in layers) and not flags.has("max-mamba-cache-size", "mamba-full-memory-ratio"):
            yield "state slots take about half of the pool"
        if any(layer.attention and layer.attention.window for layer in layers):
            yield "sliding layers keep every token, which is the most that they can"
        if not flags.has("disable-cuda-graph"):
            yield f"overhead is {GRAPHS_MIB:,} MiB of CUDA graphs, outside the share; logs show 2,300 to 3,200"


def _cache_settings(inputs: EstimateInput, context: int) -> CacheSettings:
    ssm_type = inputs.flags.text("mamba-ssm-dtype") or "float32"
    ssm_bytes = 4 if ssm_type == "float32" else 2
    return CacheSettings(context=context, cache_bytes=shared.cache_element_bytes(inputs), ssm_bytes=ssm_bytes)


def _with_share(device: Device, need: Need, share: float | None, flags: ParsedFlags) -> GpuEstimate:
    budget = share * device.memory if share and device.memory else None
    wanted = None
    if need.total is not None:
        # The graphs lie outside the share. Only what the rest of the GPU cannot hold of them counts against it.
        outside_share = (device.memory or 0) - (budget or 0)
        graphs_inside = max(0, need.mib[OVERHEAD] - outside_share)
        wanted = need.mib[WEIGHTS] + _pool_mib(need, flags) + graphs_inside
    least = need.mib[WEIGHTS] + need.mib[STATE]
    return GpuEstimate(device=device, need=need, claims=budget, budget=budget, least=least, wanted=wanted)


def _pool_mib(need: Need, flags: ParsedFlags) -> float:
    """Return the size of the pool whose cache holds one request of full length."""
    if not need.mib[STATE]:
        return need.mib[KV_CACHE]
    if slots := flags.positive("max-mamba-cache-size"):
        return need.mib[KV_CACHE] + need.mib[STATE] * (slots + 1)
    return need.mib[KV_CACHE] * (1 + (flags.number("mamba-full-memory-ratio") or STATE_RATIO))


MEMORY_RULE = SglangMemory()
