"""The memory of an engine that claims a share of each GPU, and fills it with a slice of the model and with cache."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.engines.memory.estimate import KV_CACHE, STATE, WEIGHTS, Device, Need
from hostctl.engines.memory.model_info import ModelInfo, quantization_config
from hostctl.engines.memory.rule import EstimateInput, MemoryRule
from hostctl.engines.memory.shape import Layer, Shape
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.engines.pytorch.paged_cache import CacheSettings, RequestSize
from hostctl.engines.pytorch.parallelism import GpuLayout, ParallelSizes

CACHE_ELEMENT_BYTES = {"fp8": 1, "bf16": 2, "bfloat16": 2, "float16": 2, "half": 2}
# A checkpoint that is quantised as it loads keeps at least this part of its size.
SMALLEST_QUANTISED = 0.25


@frozen
class LoadedWeights:
    """What goes into the shares beside the cache, on all GPUs together."""

    size: float
    """In bytes."""
    is_certain: bool
    """If it is not, `size` is a lower bound."""
    draft: ModelInfo | None = None
    has_mtp_head: bool = False


class GpuShareRule(MemoryRule):
    """The steps that such engines have in common. Each puts them together in its own `estimate`."""

    offload_flag = "cpu-offload-gb"
    share_flag: str
    """The flag that sets the share, from 0 to 1."""
    parallel_flags: tuple[str, str, str]
    """The flags for the tensor, pipeline and data sizes."""
    partition_variable: str
    """The variable that lists the number of layers in each stage."""
    config_override_flag: str
    """The flag whose JSON overrides the model's config.json."""
    quantization_flags: tuple[str, ...] = ("quantization",)
    """The flags that quantise a checkpoint as it loads."""

    @abstractmethod
    def request_size(self, layers: Sequence[Layer], settings: CacheSettings) -> RequestSize:
        """Return what one request of full length takes on a GPU that holds these layers."""

    def gpus_asked_for(self, flags: ParsedFlags) -> int:
        return self.parallel_sizes(flags).gpu_count // (flags.positive("nnodes") or 1)

    def budget_flag(self, flags: ParsedFlags) -> str:
        return self.share_flag

    def divides_among(self, model: ModelInfo, gpu_count: int) -> bool:
        """Each GPU gets an equal number of attention heads."""
        if model.shape is None or not model.shape.heads:
            return True
        return model.shape.heads % gpu_count == 0

    def stated_share(self, flags: ParsedFlags) -> float | None:
        share = flags.number(self.share_flag)
        if share is not None and not 0 < share <= 1:
            raise flags.invalid(self.share_flag, expected="a share above 0 and at most 1")
        return share

    def parallel_sizes(self, flags: ParsedFlags) -> ParallelSizes:
        tensor, pipeline, data = (flags.positive(name) or 1 for name in self.parallel_flags)
        return ParallelSizes(tensor, pipeline, data)

    def layout(self, inputs: EstimateInput) -> GpuLayout:
        """Return the layout that the flags give.

        On a number of GPUs that the flags do not add up to, each host is one stage, with its tensors divided.
        """
        flags = inputs.flags
        nodes = flags.positive("nnodes") or inputs.nodes
        rank = flags.positive("node-rank") or inputs.rank
        sizes = self.parallel_sizes(flags)
        if sizes.gpu_count != len(inputs.devices) * nodes:
            sizes = ParallelSizes(tensor=len(inputs.devices), pipeline=nodes, data=1)
        partition = re.findall("[0-9]{1,4}", flags.env.get(self.partition_variable, ""))
        return GpuLayout(sizes.tensor, sizes.pipeline, rank * len(inputs.devices), tuple(map(int, partition)))

    def default_context(self, inputs: EstimateInput) -> int | None:
        """Return the context that the engine takes from the model, or None if a flag changes what the model says."""
        overrides = inputs.flags.mapping(self.config_override_flag)
        if inputs.flags.has("rope-scaling") or re.search("max_position|rope", str(overrides)):
            return None
        return inputs.model.shape.trained_context if inputs.model.shape else None

    def own_weights(self, inputs: EstimateInput, *, loads_vision: bool, loads_mtp: bool) -> LoadedWeights:
        """Return the weights that it loads of the main model."""
        model = inputs.model
        size = float(model.size or 0)
        if not loads_vision:
            size -= model.tensors.get("vision", 0)
        if not loads_mtp:
            size -= model.tensors.get("mtp", 0)
        if model.format == "bf16":
            stored_bytes = 4 if "float32" in (model.config.get("dtype"), model.config.get("torch_dtype")) else 2
            size *= _dtype_bytes(inputs.flags) / stored_bytes
        is_unquantised = (model.format or model.stated_format) in ("bf16", None)
        if is_unquantised and inputs.flags.has(*self.quantization_flags):
            return LoadedWeights(size * SMALLEST_QUANTISED, is_certain=False, has_mtp_head=loads_mtp)
        return LoadedWeights(size, is_certain=model.size is not None, has_mtp_head=loads_mtp)

    def needs(
        self, inputs: EstimateInput, layout: GpuLayout, weights: LoadedWeights, settings: CacheSettings | None
    ) -> Iterator[Need]:
        """Yield each GPU's weights and one request of full length. `settings` is None if the context is unknown."""
        shape = inputs.model.shape
        for gpu in range(len(inputs.devices)):
            stage = layout.stage_on(gpu)
            need = Need()
            need.add_bytes(WEIGHTS, weights.size * _part_of_model(shape, layout, stage) / layout.tensor)
            if not weights.is_certain:
                need.unknown.add(WEIGHTS)
            if shape is None or settings is None or inputs.flags_are_hidden:
                need.unknown |= {KV_CACHE, STATE}
            else:
                layers = _cached_layers(shape, layout, stage, weights)
                request = self.request_size(layers, replace(settings, tensor_parallel=layout.tensor))
                need.add_bytes(KV_CACHE, request.cache)
                need.add_bytes(STATE, request.state)
                if weights.draft and not weights.draft.shape:
                    need.unknown.add(KV_CACHE)
            yield need


def with_config_file(inputs: EstimateInput) -> EstimateInput:
    """Return the inputs with their flags marked as hidden if --config names a file of more."""
    return replace(inputs, flags_are_hidden=True) if inputs.flags.has("config") else inputs


def with_draft(weights: LoadedWeights, draft: ModelInfo | None) -> LoadedWeights:
    if draft is None:
        return weights
    is_certain = weights.is_certain and draft.size is not None
    return replace(weights, size=weights.size + (draft.size or 0), is_certain=is_certain, draft=draft)


def cache_element_bytes(inputs: EstimateInput) -> float:
    cache_type = inputs.flags.text("kv-cache-dtype") or "auto"
    if cache_type == "auto":
        quantization = quantization_config(inputs.model.config)
        if quantization.get("kv_cache_scheme") or quantization.get("kv_cache_quant_algo") == "FP8":
            return 1
        return _dtype_bytes(inputs.flags)
    family = cache_type.partition("_")[0]
    if family not in CACHE_ELEMENT_BYTES:
        raise inputs.flags.invalid("kv-cache-dtype", expected="a cache type whose size hostctl knows")
    return CACHE_ELEMENT_BYTES[family]


def offload_weights(need: Need, device: Device, flags: ParsedFlags) -> float:
    """Take out of the need the weights that stay on the CPU, and return how many MiB they are."""
    if device.unified:
        return 0
    moved = min(need.mib[WEIGHTS], (flags.number("cpu-offload-gb") or 0) * 1024)
    need.mib[WEIGHTS] -= moved
    return moved


def common_assumptions(inputs: EstimateInput, layout: GpuLayout) -> Iterator[str]:
    yield "cache and state are those of one full-length request; the rest of the share holds more requests"
    if inputs.model.size and not inputs.model.tensors:
        yield "all of the size is loaded, though an unused vision encoder or draft head is not"
    if layout.tensor > 1:
        yield f"the weights and the cache divide evenly among {layout.tensor} GPUs"
    if layout.stages > 1:
        yield f"each of the {layout.stages} stages has the weights of its layers, all of one size"
    if (inputs.flags.text("kv-cache-dtype") or "auto") == "auto" and inputs.model.shape:
        yield f"the cache has {cache_element_bytes(inputs) * 8:.0f} bits an element, as the model asks"


def common_gaps(inputs: EstimateInput, weights: LoadedWeights, context: int | None) -> Iterator[str]:
    if inputs.flags_are_hidden:
        yield "all but the weights, since a --config file or the image's entrypoint holds the flags; set `memory`"
    elif inputs.model.shape and not context:
        yield "the cache, since no flag names a context length, and the model's own is missing or overridden"
    if inputs.model.size and not weights.is_certain and not weights.draft:
        yield "the weights, since they are quantised or divided among experts as they load"


def _dtype_bytes(flags: ParsedFlags) -> int:
    return 4 if flags.text("dtype") in ("float32", "float") else 2


def _part_of_model(shape: Shape | None, layout: GpuLayout, stage: int) -> float:
    if shape is None:
        return 1 / layout.stages
    return len(layout.layers_in(stage, len(shape.layers))) / len(shape.layers)


def _cached_layers(shape: Shape, layout: GpuLayout, stage: int, weights: LoadedWeights) -> list[Layer]:
    """Return the layers of a stage. The last stage also runs whatever drafts."""
    layers = [shape.layers[index] for index in layout.layers_in(stage, len(shape.layers))]
    if stage == layout.stages - 1:
        if weights.has_mtp_head:
            layers += [Layer(shape.full_attention)] * (shape.mtp_layers or 1)
        if weights.draft and weights.draft.shape:
            layers += weights.draft.shape.layers
    return layers
