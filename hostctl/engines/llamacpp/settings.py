"""The settings of llama-server that decide its memory, read from its flags with its own defaults."""

import re
from collections.abc import Iterator
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.engines.memory.estimate import round_up
from hostctl.engines.memory.rule import EstimateInput
from hostctl.engines.parsed_flags import ParsedFlags

CACHE_ELEMENT_BYTES = {
    "f32": 4, "f16": 2, "bf16": 2, "f8_e4m3": 1, "q8_0": 34 / 32, "q6_0": 26 / 32, "q5_1": 24 / 32,
    "q5_0": 22 / 32, "q4_1": 20 / 32, "q4_0": 18 / 32, "iq4_nl": 18 / 32,
}  # fmt: skip
CELL_PADDING = 256
DEFAULT_SLOTS = 4
MOST_SLOTS = 4096
MOST_CPU_LAYERS = 1024
EXPERT_TENSORS = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps"
DENSE_FEED_FORWARD_TENSORS = r"\.ffn_(up|down|gate)\."

# Before about this build there was no --fit, and the context was SHORT_CONTEXT unless it was given.
FIRST_WITH_FIT = (7400,)
SHORT_CONTEXT = 4096
# From about this build, a model with latent attention keeps no V beside the latent.
FIRST_WITH_LATENT_ONLY = (7830,)
# From about this build, the graph reserves logits only for the last token.
FIRST_WITH_LEAN_GRAPH = (9500,)

TensorOverride = tuple[re.Pattern[str], int | None]
"""A pattern for the names of tensors, and the index of the GPU that they go to, or None for the host."""


@frozen(kw_only=True)
class ServerSettings:
    context: int | None
    slots: int
    slots_share_cache: bool
    key_bytes: float
    value_bytes: float
    ubatch: int
    flash_attention: bool
    swa_full: bool
    rollback_copies: int
    """Further copies of a recurrent state, which are kept to undo a draft."""
    gpu_layers: int | None
    """None means all."""
    split: tuple[float, ...]
    """Each GPU's proportion of the layers."""
    overrides: tuple[TensorOverride, ...]
    """The first that matches a tensor decides."""
    cache_on_gpu: bool
    latent_has_values: bool
    reserves_all_logits: bool
    loads_mtp: bool
    """Whether the layers of a draft head in the model's file are loaded."""

    @property
    def streams(self) -> int:
        return 1 if self.slots_share_cache else self.slots

    @property
    def cells(self) -> int:
        """The number of tokens that each stream's cache holds."""
        return round_up(round_up(self.context or 0, CELL_PADDING) // self.streams, CELL_PADDING)

    @property
    def tokens_at_once(self) -> int:
        return min(self.ubatch, self.context or self.ubatch)


def read_settings(inputs: EstimateInput) -> ServerSettings:
    flags = inputs.flags
    slots = flags.positive("parallel")
    batch = flags.positive("batch-size") or 2048
    if slots and slots > MOST_SLOTS:
        raise flags.invalid("parallel", expected="a plausible number of slots")
    has_lean_graph = flags.is_from(FIRST_WITH_LEAN_GRAPH)
    draft_length = flags.positive("spec-draft-n-max", "draft-max", "draft") or (3 if has_lean_graph else 16)
    drafts_with_own_head = re.search("mtp|eagle", flags.text("spec-type") or "")
    return ServerSettings(
        context=inputs.context or flags.positive("ctx-size") or _default_context(inputs),
        slots=slots or DEFAULT_SLOTS,
        slots_share_cache=slots is None or bool(flags.switch("kv-unified")),
        key_bytes=_element_bytes(flags, "cache-type-k"),
        value_bytes=_element_bytes(flags, "cache-type-v"),
        ubatch=min(batch, flags.positive("ubatch-size") or 512),
        flash_attention=flags.switch("flash-attn") is not False,
        swa_full=bool(flags.switch("swa-full")),
        rollback_copies=draft_length if drafts_with_own_head else 0,
        gpu_layers=_layer_count(flags, "gpu-layers"),
        split=_split(inputs),
        overrides=tuple(_overrides(inputs)),
        cache_on_gpu=flags.switch("kv-offload") is not False,
        latent_has_values=flags.is_before(FIRST_WITH_LATENT_ONLY),
        reserves_all_logits=not has_lean_graph,
        loads_mtp="mtp" in (flags.text("spec-type") or ""),
    )


def draft_settings(flags: ParsedFlags, main: ServerSettings) -> ServerSettings:
    """Return the settings of a draft model, which takes from the main model's those that it has no flags for."""
    on_cpu = flags.text("device-draft", "spec-draft-device") == "none"
    return replace(
        main,
        context=flags.positive("ctx-size-draft", "cd") or main.context,
        key_bytes=_element_bytes(flags, "cache-type-k-draft", "spec-draft-type-k"),
        value_bytes=_element_bytes(flags, "cache-type-v-draft", "spec-draft-type-v"),
        gpu_layers=0 if on_cpu else _layer_count(flags, "gpu-layers-draft", "spec-draft-ngl"),
        rollback_copies=0,
        loads_mtp=True,
        overrides=(),
    )


def request_context(inputs: EstimateInput, settings: ServerSettings) -> int | None:
    """Return the most tokens that one request gets: its slot's part of the cache, and no more than the model knows."""
    if not settings.context:
        return None
    limits = [settings.context, settings.cells, inputs.flags.positive("kv-unified-per-slot")]
    if inputs.model.shape and not inputs.flags.has("override-kv"):
        limits.append(inputs.model.shape.trained_context)
    return min(limit for limit in limits if limit)


def tensor_split(flags: ParsedFlags) -> list[float]:
    """Return the proportions in --tensor-split, or none if it is not given."""
    text = flags.text("tensor-split")
    if not text:
        return []
    parts = re.split("[,/]+", text.strip(",/"))
    if not all(re.fullmatch(r" *[0-9]{0,9}\.?[0-9]{1,20} *", part) for part in parts):
        raise flags.invalid("tensor-split", expected="a list of numbers")
    return [float(part) for part in parts]


def _default_context(inputs: EstimateInput) -> int | None:
    if inputs.flags.is_before(FIRST_WITH_FIT) and not inputs.flags.has("ctx-size"):
        return SHORT_CONTEXT
    per_slot = inputs.flags.positive("kv-unified-per-slot")
    if per_slot and not inputs.flags.has("ctx-size"):
        return per_slot * (inputs.flags.positive("parallel") or DEFAULT_SLOTS)
    return inputs.model.shape.trained_context if inputs.model.shape else None


def _element_bytes(flags: ParsedFlags, *names: str) -> float:
    cache_type = flags.text(*names) or "f16"
    if cache_type not in CACHE_ELEMENT_BYTES:
        raise flags.invalid(*names, expected="a cache type whose size hostctl knows")
    return CACHE_ELEMENT_BYTES[cache_type]


def _layer_count(flags: ParsedFlags, *names: str) -> int | None:
    if flags.text(*names) in ("auto", "all"):
        return None
    count = flags.count(*names)
    return None if count is None or count < 0 else count


def _split(inputs: EstimateInput) -> tuple[float, ...]:
    count = len(inputs.devices)
    asked = tensor_split(inputs.flags)
    if inputs.flags.text("split-mode") == "none":
        main_gpu = min(inputs.flags.positive("main-gpu") or 0, count - 1)
        return tuple(1 if index == main_gpu else 0 for index in range(count))
    if len(asked) == count and any(asked):
        return tuple(asked)
    sizes = [device.memory or 0 for device in inputs.devices]
    return tuple(sizes) if all(sizes) else (1,) * count


def _overrides(inputs: EstimateInput) -> Iterator[TensorOverride]:
    flags = inputs.flags
    for flag in flags.matching("override-tensor", "cpu-moe", "n-cpu-moe", "n-cpu-ffn", "ncffn"):
        if flag.name == "override-tensor":
            rules = flag.values[0] if flag.values else ""
            for rule in rules.split(","):
                yield _parse_override(rule, inputs)
        elif flag.name == "cpu-moe":
            if flags.switch("cpu-moe"):
                yield re.compile(EXPERT_TENSORS), None
        elif count := flags.positive(flag.name):
            tensors = EXPERT_TENSORS if flag.name == "n-cpu-moe" else DENSE_FEED_FORWARD_TENSORS
            blocks = "|".join(str(block) for block in range(min(count, MOST_CPU_LAYERS)))
            yield re.compile(rf"blk\.({blocks}){tensors}"), None


def _parse_override(rule: str, inputs: EstimateInput) -> TensorOverride:
    """Read a rule like `exps=CPU` or `blk\\.1\\.=CUDA1`."""
    pattern, _, buffer = rule.rpartition("=")
    try:
        compiled = re.compile(pattern)
    except re.error:
        raise inputs.flags.invalid("override-tensor", expected="a pattern that hostctl can read") from None
    gpu = re.fullmatch(r"[A-Za-z]+(\d{1,3})", buffer)
    if gpu is None:
        return compiled, None
    return compiled, min(int(gpu[1]), len(inputs.devices) - 1)
