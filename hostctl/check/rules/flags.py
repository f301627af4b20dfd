"""What can be told of a service's flags without asking its program."""

import difflib
import math
from collections.abc import Iterator

from hostctl.check.rules.findings import ERROR, WARNING, Finding, about
from hostctl.engines import engine_of, memory
from hostctl.engines.flag_history import ADDED, CENTRAL, DROPPED
from hostctl.engines.llamacpp.allocations import CACHE_BYTES
from hostctl.engines.llamacpp.memory import proportions
from hostctl.engines.memory import gpu_share
from hostctl.engines.parsed_flags import Given, OddValue, given_to
from hostctl.inventory.model.fleet import Fleet, Service

NEARLY_THE_SAME = 0.9
FLASH_ATTENTION_TAKES_A_VALUE = (6325,)
LONGER_CONTEXT = {
    "vllm": ("max-model-len", "VLLM_ALLOW_LONG_MAX_MODEL_LEN", ("hf-overrides", "rope-scaling")),
    "sglang": ("context-length", "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN", ("json-model-override-args",)),
}

Faults = Iterator[tuple[str, str, str]]
"""Message, fix and severity."""


def flags_removed(fleet: Fleet, service: Service) -> Iterator[Finding]:
    engine, given, runtime = engine_of(service).name, given_to(service), service.runtime
    # A fork goes its own way.
    if runtime is None or (given.version is None and (runtime.version or runtime.formats)):
        return
    unsure = "" if given.version else f" (the version of {runtime.name} is unknown)"
    for flag in (flag for flag in given.flags if flag.spelling.startswith("-")):
        if (dropped := DROPPED.get(engine, {}).get(flag.name)) and (given.version or dropped.since) >= dropped.since:
            message = f"{engine} dropped {flag.spelling} {dropped.when}{unsure}"
            yield about(service, "flag-removed", message, dropped.instead, WARNING)
        is_old = given.version is not None and given.version < FLASH_ATTENTION_TAKES_A_VALUE
        if (engine, flag.name, flag.values) == ("llamacpp", "flash-attn", ()) and not is_old:
            message = f"since August 2025 {flag.spelling} takes a value, and would swallow the next flag{unsure}"
            yield about(service, "flag-removed", message, f"write {flag.spelling} on", WARNING)


def flags_unknown(fleet: Fleet, service: Service) -> Iterator[Finding]:
    engine, given = engine_of(service), given_to(service)
    for flag in (flag for flag in given.flags if flag.spelling.startswith("-")):
        added = ADDED.get(engine.name, {}).get(flag.name)
        if added and given.version and given.version < added:
            release = ".".join(map(str, added))
            message = f"{flag.spelling} came with {engine.name} {release}, and its runtime is older"
            yield about(service, "flag-unknown", message, f"upgrade to {release}, or remove it", WARNING)
        elif meant := misspelt(engine.name, flag.spelling):
            yield about(service, "flag-unknown", f"{flag.spelling} looks like a slip", f"write --{meant}", WARNING)
    for word in engine.flags.words(service.args) if engine.name == "llamacpp" else ():
        flag_part, equals, _ = word.partition("=")
        if equals and engine.flags.parse([word]):
            message = f"llama.cpp takes no = after {flag_part}"
            yield about(service, "flag-unknown", message, "give the value as a word of its own", WARNING)


def misspelt(engine: str, spelling: str) -> str | None:
    name, central = spelling.lstrip("-").replace("_", "-").removeprefix("no-"), CENTRAL.get(engine, ())
    is_abbreviation = engine != "llamacpp" and any(known.startswith(name) for known in central)
    if name in central or is_abbreviation or any(name.startswith(f"{known}-") for known in central):
        return None
    return next(iter(difflib.get_close_matches(name, central, n=1, cutoff=NEARLY_THE_SAME)), None)


def flag_conflicts(fleet: Fleet, service: Service) -> Iterator[Finding]:
    engine, given = engine_of(service).name, given_to(service)
    try:
        if engine == "llamacpp":
            faults = list(_of_llamacpp(service, given))
        elif engine in gpu_share.SHARE_FLAGS:
            faults = [*_of_shares(service, given, len(fleet.members(service))), *_of_features(service, given)]
        else:
            faults = []
    except OddValue as odd:
        # Only a share's range is the same in every release and fork.
        is_share = any(flag in str(odd) for flag in gpu_share.SHARE_FLAGS.values())
        faults = [(str(odd), "correct it", ERROR if is_share else WARNING)]
    return (about(service, "flag-conflict", *fault) for fault in faults)


def _of_llamacpp(service: Service, given: Given) -> Faults:
    kind, shape = given.text("cache-type-v") or "f16", memory.facts_of(service).shape
    if CACHE_BYTES.get(kind, 2) < 2 and given.switch("flash-attn") is False:
        message = f"a {kind} V cache cannot start without flash attention"
        yield message, "set flash-attn to on, or cache-type-v to f16", ERROR
    if given.switch("context-shift") and shape and any(layer.state for layer in shape.layers):
        yield "a model with recurrent layers cannot shift its context", "remove context-shift", WARNING
    parts = proportions(given)
    if parts and service.gpus and len(parts) != len(service.gpus) and not (service.pipeline or given.has("rpc")):
        message = f"tensor-split has {len(parts)} parts, and `gpus` names {len(service.gpus)}"
        yield message, "give one part for each GPU", WARNING
    if service.gpus and given.text("gpu-layers") == "0":
        yield "with gpu-layers 0 the model stays on the CPU", "remove gpu-layers, or `gpus`", WARNING


def _of_shares(service: Service, given: Given, nodes: int) -> Faults:
    engine, shape = engine_of(service).name, memory.facts_of(service).shape
    gpu_share.share_of(given, engine)
    tensor, stages, copies = gpu_share.sizes_of(given, engine)
    if service.pipeline and not given.has(gpu_share.SPLIT_FLAGS[engine][1]):
        stages = nodes
    asked, there = math.prod((tensor, stages, copies)), len(service.gpus) * (given.positive("nnodes") or nodes)
    is_remote = given.text("distributed-executor-backend") == "ray" or given.has("data-parallel-size-local")
    if given.has(*gpu_share.SPLIT_FLAGS[engine]) and there and asked != there and not (is_remote or service.pipeline):
        message = f"its parallel sizes take {asked} GPU{'s' * (asked > 1)}, and `gpus` gives it {there}"
        yield message, "make them agree", ERROR if asked > there else WARNING
    tensor = gpu_share.layout_of(memory.case_of(service, service.gpus, nodes), engine).tensor
    if shape and shape.heads and shape.heads % tensor:
        message = f"the model's {shape.heads} attention heads do not divide among {tensor} GPUs"
        yield message, f"split it by layers, with {gpu_share.SPLIT_FLAGS[engine][1]}", ERROR


def _of_features(service: Service, given: Given) -> Faults:
    engine, facts = engine_of(service).name, memory.facts_of(service)
    flag, permission, overrides = LONGER_CONTEXT[engine]
    context = None if given.text(flag) == "auto" else given.positive(flag)
    trained = facts.shape and facts.shape.trained_context
    is_overridden = permission in given.env or any(each.name.startswith(overrides) for each in given.flags)
    if context and trained and context > trained and not (is_overridden or _scales_rope(facts.config)):
        message = f"{flag} is {context}, and the model was trained for {trained}"
        yield message, f"lower it, or set up YaRN and put {permission}: 1 in env", ERROR
    if given.switch("enable-auto-tool-choice") and not given.has("tool-call-parser", "config"):
        yield "enable-auto-tool-choice needs a tool-call-parser", "add the model's parser", ERROR
    lacks_fp8 = any(gpu.arch in ("sm_75", "sm_80", "sm_86") for gpu in service.gpus)
    uses_triton = (given.text("attention-backend") or given.env.get("VLLM_ATTENTION_BACKEND")) == "TRITON_ATTN"
    if engine == "vllm" and lacks_fp8 and uses_triton and (given.text("kv-cache-dtype") or "").startswith("fp8"):
        yield "Triton attention has no FP8 cache below sm_89", "set attention-backend to FLASHINFER", ERROR
    is_staged = service.pipeline or (given.positive("pp-size") or 1) > 1
    if engine == "sglang" and is_staged and given.has("speculative-algorithm") and (given.version or (1,)) < (1,):
        yield "this SGLang refuses speculation in a pipeline", "remove the speculative flags", WARNING


def _scales_rope(config: object) -> bool:
    rope = config.get("rope_scaling") or config.get("rope_parameters") if isinstance(config, dict) else None
    return isinstance(rope, dict) and "factor" in rope
