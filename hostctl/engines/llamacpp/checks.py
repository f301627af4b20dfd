"""What can be told of llama.cpp's flags and models without running it."""

from collections.abc import Iterator

from hostctl.engines.base import Version
from hostctl.engines.checks import ERROR, WARNING, DroppedFlag, EngineChecks, EngineFinding
from hostctl.engines.flags import FLAG, Flag
from hostctl.engines.llamacpp import cards, contexts
from hostctl.engines.llamacpp.engine import ENGINE
from hostctl.engines.llamacpp.settings import CACHE_ELEMENT_BYTES, tensor_split
from hostctl.engines.memory import model_info_for
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.inventory.model.fleet import Gpu, Model, Service

FIRST_WITH_FLASH_ATTENTION_VALUE = (6325,)


def _now_a_load_mode(mode: str) -> DroppedFlag:
    return DroppedFlag((10300,), "on 2026-09-09", f"use --load-mode {mode}")


def _renamed_by_b9222(instead: str) -> DroppedFlag:
    return DroppedFlag((8900,), "by b9222", f"use {instead}")


class LlamaCppChecks(EngineChecks):
    dropped_flags = {
        "mmap": _now_a_load_mode("mmap"),
        "no-mmap": _now_a_load_mode("none"),
        "mlock": _now_a_load_mode("mlock"),
        "direct-io": _now_a_load_mode("dio"),
        "no-direct-io": _now_a_load_mode("mmap"),
        "defrag-thold": DroppedFlag((10300,), "in late 2026", "remove it, since it had no effect"),
        **dict.fromkeys(("draft", "draft-n", "draft-max"), _renamed_by_b9222("--spec-draft-n-max")),
        **dict.fromkeys(("draft-min", "draft-n-min"), _renamed_by_b9222("--spec-draft-n-min")),
        "spec-ngram-size-n": _renamed_by_b9222("--spec-ngram-mod-n-match, or the -size-n flag of its --spec-type"),
        "spec-ngram-size-m": _renamed_by_b9222("the -size-m flag of its --spec-type"),
        "spec-ngram-min-hits": _renamed_by_b9222("the -min-hits flag of its --spec-type"),
    }
    memory_flags = (
        "ctx-size", "gpu-layers", "n-gpu-layers", "parallel", "batch-size", "ubatch-size", "flash-attn",
        "cache-type-k", "cache-type-v", "kv-unified", "tensor-split", "split-mode", "override-tensor",
    )  # fmt: skip
    open_worker_risk = "can run code on its GPU: an RPC worker checks no key"

    def changed_flag(self, flag: Flag, version: Version | None) -> EngineFinding | None:
        if flag.name != "flash-attn" or flag.values:
            return None
        if version is not None and version < FIRST_WITH_FLASH_ATTENTION_VALUE:
            return None
        message = f"since August 2025 {flag.spelling} takes a value, and would swallow the next flag"
        return EngineFinding(message, f"write {flag.spelling} on", WARNING)

    def malformed_flags(self, service: Service) -> Iterator[EngineFinding]:
        for word in ENGINE.flags.words(service.args):
            if "=" in word and FLAG.fullmatch(word):
                message = f"llama.cpp takes no = after {word.partition('=')[0]}"
                yield EngineFinding(message, "give the value as a word of its own", WARNING)

    def conflicts(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        value_type = flags.text("cache-type-v") or "f16"
        if CACHE_ELEMENT_BYTES.get(value_type, 2) < 2 and flags.switch("flash-attn") is False:
            message = f"a {value_type} V cache cannot start without flash attention"
            yield EngineFinding(message, "set flash-attn to on, or cache-type-v to f16", ERROR)

        shape = model_info_for(service).shape
        if flags.switch("context-shift") and shape and any(layer.state for layer in shape.layers):
            message = "a model with recurrent layers cannot shift its context"
            yield EngineFinding(message, "remove context-shift", WARNING)

        parts = tensor_split(flags)
        has_remote_gpus = service.pipeline is not None or flags.has("rpc")
        if parts and service.gpus and len(parts) != len(service.gpus) and not has_remote_gpus:
            message = f"tensor-split has {len(parts)} parts, and `gpus` names {len(service.gpus)}"
            yield EngineFinding(message, "give one part for each GPU", WARNING)

        if service.gpus and flags.text("gpu-layers") == "0":
            yield EngineFinding("with gpu-layers 0 the model stays on the CPU", "remove gpu-layers, or `gpus`", WARNING)

        yield from contexts.refused_settings(flags, shape)
        if not (flags.text("api-prefix") or "/").startswith("/"):
            yield EngineFinding("no request can reach an api-prefix that lacks its /", "start it with /", ERROR)

    def unsupported_on(self, service: Service, flags: ParsedFlags, gpu: Gpu) -> Iterator[EngineFinding]:
        if service.runtime:
            yield from cards.wrong_image(service.runtime, gpu)

    def poor_settings(self, service: Service, flags: ParsedFlags) -> Iterator[EngineFinding]:
        yield from cards.slow_cache_types(service, flags)
        yield from contexts.hidden_limits(service, flags, model_info_for(service).shape)
        if flags.has("ssl-key-file") != flags.has("ssl-cert-file"):
            yield EngineFinding(
                "with half of a TLS pair it speaks plain HTTP", "set ssl-key-file and ssl-cert-file", WARNING
            )

    def needs_one_file(self, model: Model) -> bool:
        """A checkpoint has no file that would do, which is another finding."""
        return model.format in (None, "gguf", "rocmfpx")

    def unloadable_format(self, service: Service, model_format: str) -> EngineFinding | None:
        if model_format == "gguf" or _may_be_gguf(service, model_format):
            return None
        message = f"its model is a checkpoint ({model_format}), and llama.cpp loads only GGUF files"
        return EngineFinding(message, "take a GGUF of the model, or run it with vLLM or SGLang", ERROR)


def _may_be_gguf(service: Service, model_format: str) -> bool:
    """Whether the model is a file that was not read, in a format that a GGUF can hold under any name."""
    model = service.model
    if model_format not in ("bf16", "nvfp4") or model is None or model.is_whole_repository:
        return False
    return not model_info_for(service).format


CHECKS = LlamaCppChecks()
