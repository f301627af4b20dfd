"""What vLLM and SGLang have in common: each GPU holds a slice of the model, in a share that the engine then fills."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from hostctl.engines.memory import Case
from hostctl.engines.memory.estimate import KV_CACHE, STATE, WEIGHTS, Card, Need
from hostctl.engines.memory.model_info import Facts, quantization_of
from hostctl.engines.memory.paged_cache import Settings
from hostctl.engines.memory.shape import Layer
from hostctl.engines.parsed_flags import Given

SHARE_FLAGS = {"vllm": "gpu-memory-utilization", "sglang": "mem-fraction-static"}
SPLIT_FLAGS = {
    "vllm": ("tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size"),
    "sglang": ("tp-size", "pp-size", "dp-size"),
}
CACHE_BYTES = {"fp8": 1, "bf16": 2, "bfloat16": 2, "float16": 2, "half": 2}
# A checkpoint that is quantised as it loads keeps at least this part of its size.
SMALLEST_QUANTISED = 0.25

Request = Callable[[Sequence[Layer], Settings], tuple[float, float]]


@dataclass(frozen=True)
class Layout:
    tensor: int
    stages: int
    first: int
    """The place of this host's first GPU among all."""
    partition: tuple[int, ...] = ()

    def stage_of(self, gpu: int) -> int:
        return (self.first + gpu) // self.tensor % self.stages

    def layers_of(self, stage: int, count: int) -> range:
        if len(self.partition) == self.stages and sum(self.partition) == count:
            return range(*list(pairwise([0, *accumulate(self.partition)]))[stage])
        return range(count * stage // self.stages, count * (stage + 1) // self.stages)


@dataclass(frozen=True)
class Load:
    """What goes into a share beside the cache."""

    weights: float
    is_certain: bool
    draft: Facts | None = None
    mtp: bool = False


def sizes_of(given: Given, engine: str) -> tuple[int, int, int]:
    """Tensor, pipeline and data parallelism. SGLang's attention can be data-parallel within the tensor's GPUs."""
    tensor, stages, copies = (given.positive(name) or 1 for name in SPLIT_FLAGS[engine])
    return tensor, stages, 1 if given.has("enable-dp-attention") else copies


def layout_of(case: Case, engine: str) -> Layout:
    """As the flags say; or, on GPUs that they do not add up to, with tensors split within each host."""
    given = case.given
    nodes, rank = given.positive("nnodes") or case.nodes, given.positive("node-rank") or case.rank
    tensor, stages, copies = sizes_of(given, engine)
    if tensor * stages * copies != len(case.cards) * nodes:
        tensor, stages = len(case.cards), nodes
    partition = re.findall("[0-9]{1,4}", given.env.get(f"{engine.upper()}_PP_LAYER_PARTITION", ""))
    return Layout(tensor, stages, rank * len(case.cards), tuple(map(int, partition)))


def share_of(given: Given, engine: str) -> float | None:
    share = given.number(SHARE_FLAGS[engine])
    if share is not None and not 0 < share <= 1:
        raise given.odd(SHARE_FLAGS[engine], "a share above 0 and at most 1")
    return share


def own_context(case: Case) -> int | None:
    """The context that the engine takes from the model, unless a flag changes what the model says of it."""
    overrides = [case.given.mapping(name) for name in ("hf-overrides", "json-model-override-args")]
    if case.given.has("rope-scaling") or re.search("max_position|rope", str(overrides)):
        return None
    return case.model.shape.trained_context if case.model.shape else None


def cache_bytes(case: Case) -> float:
    kind = case.given.text("kv-cache-dtype") or "auto"
    if kind == "auto":
        quantization = quantization_of(case.model.config)
        asks_for_fp8 = quantization.get("kv_cache_scheme") or quantization.get("kv_cache_quant_algo") == "FP8"
        return 1 if asks_for_fp8 else 4 if case.given.text("dtype") in ("float32", "float") else 2
    if kind.partition("_")[0] not in CACHE_BYTES:
        raise case.given.odd("kv-cache-dtype", "a cache type whose size hostctl knows")
    return CACHE_BYTES[kind.partition("_")[0]]


def load_of(case: Case, *, vision: bool, mtp: bool, draft: str | None) -> Load:
    model, given = case.model, case.given
    left_out = model.tensors.get("vision", 0) * (not vision) + model.tensors.get("mtp", 0) * (not mtp)
    weights, is_certain = float((model.size or 0) - left_out), model.size is not None
    if model.format == "bf16":
        stored = 4 if "float32" in (model.config.get("dtype"), model.config.get("torch_dtype")) else 2
        weights *= (4 if given.text("dtype") in ("float32", "float") else 2) / stored
    if given.has("quantization", "torchao-config") and (model.format or model.stated_format) in ("bf16", None):
        weights, is_certain = weights * SMALLEST_QUANTISED, False
    if given.has("enable-expert-parallel") and (given.positive("data-parallel-size") or 1) > 1:
        weights, is_certain = 0, False
    facts = case.others.get(draft or "")
    if facts:
        weights, is_certain = weights + (facts.size or 0), is_certain and facts.size is not None
    return Load(weights, is_certain, facts, mtp)


def needs_of(case: Case, layout: Layout, load: Load, settings: Settings | None, request: Request) -> Iterator[Need]:
    """The weights, and one full-length request, on each GPU. There are no `settings` where the context is unknown."""
    shape, draft = case.model.shape, load.draft.shape if load.draft else None
    for gpu in range(len(case.cards)):
        need, stage = Need(), layout.stage_of(gpu)
        own = layout.layers_of(stage, len(shape.layers)) if shape else None
        part = len(own) / len(shape.layers) if shape and own is not None else 1 / layout.stages
        need.add(WEIGHTS, load.weights * part / layout.tensor)
        need.unknown |= set() if load.is_certain else {WEIGHTS}
        if shape and own is not None and settings and not case.flags_are_hidden:
            layers = [shape.layers[index] for index in own]
            if stage == layout.stages - 1:
                layers += [Layer(shape.full_attention)] * (load.mtp * (shape.mtp_layers or 1))
                layers += draft.layers if draft else ()
            cache, state = request(layers, replace(settings, tensor_parallel=layout.tensor))
            need.add(KV_CACHE, cache)
            need.add(STATE, state)
            need.unknown |= {KV_CACHE} if load.draft and not draft else set()
        else:
            need.unknown |= {KV_CACHE, STATE}
        yield need


def offload(need: Need, card: Card, given: Given) -> float:
    """Takes from the need the weights that stay on the CPU, and says how much that is."""
    moved = 0 if card.unified else min(need.mib[WEIGHTS], (given.number("cpu-offload-gb") or 0) * 1024)
    need.mib[WEIGHTS] -= moved
    return moved


def common_assumptions(case: Case, layout: Layout) -> Iterator[str]:
    yield "cache and state are those of one full-length request; the rest of the share holds more requests"
    if case.model.size and not case.model.tensors:
        yield "all of the size is loaded, though an unused vision encoder or draft head is not"
    if layout.tensor > 1:
        yield f"the weights and the cache divide evenly among {layout.tensor} GPUs"
    if layout.stages > 1:
        yield f"each of the {layout.stages} stages has the weights of its layers, all of one size"
    if (case.given.text("kv-cache-dtype") or "auto") == "auto" and case.model.shape:
        yield f"the cache has {cache_bytes(case) * 8:.0f} bits an element, as the model asks"


def common_gaps(case: Case, load: Load, context: int | None) -> Iterator[str]:
    if case.flags_are_hidden:
        yield "all but the weights, since a --config file or the image's entrypoint holds the flags; set `memory`"
    elif case.model.shape and not context:
        yield "the cache, since no flag names a context length, and the model's own is missing or overridden"
    if case.model.size and not load.is_certain and not load.draft:
        yield "the weights, since they are quantised or divided among experts as they load"
