"""What can be told of vLLM's flags without running it."""

from collections.abc import Iterator
from contextlib import suppress

from hostctl.engines.builds import PublishedBuild
from hostctl.engines.checks import ERROR, WARNING, DroppedFlag, EngineFinding
from hostctl.engines.memory import model_info_for
from hostctl.engines.parsed_flags import InvalidFlagValue, ParsedFlags
from hostctl.engines.pytorch.checks import PytorchChecks
from hostctl.engines.vllm import cards, hybrids
from hostctl.engines.vllm.memory import MEMORY_RULE, default_share
from hostctl.inventory.model.fleet import Gpu, Runtime, Service

ARCHS_WITHOUT_FP8 = ("sm_75", "sm_80", "sm_86")
REFUSED_IN_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4")
WHISPER_CONTEXT = 448
WHISPER_AUDIO_TOKENS = 1500


class VllmChecks(PytorchChecks):
    dropped_flags = {
        "rope-scaling": DroppedFlag((0, 11, 1), "in 0.11.1", "use --hf-overrides"),
        "task": DroppedFlag((0, 13), "by 0.13", "use --runner and --convert"),
        "guided-decoding-backend": DroppedFlag((0, 13), "by 0.13", "use --structured-outputs-config"),
        "disable-log-requests": DroppedFlag(
            (0, 17), "in 0.17", "remove it, since --enable-log-requests is off by default"
        ),
        "swap-space": DroppedFlag(
            (0, 18), "in 0.18", "remove it; --kv-offloading-size moves cache to the CPU, and --cpu-offload-gb weights"
        ),
        "calculate-kv-scales": DroppedFlag((0, 30), "by 0.30", "remove it"),
    }
    added_flags = {
        "kv-offloading-size": (0, 11, 1),
        "nnodes": (0, 11, 1),
        "language-model-only": (0, 17),
        "shutdown-timeout": (0, 18),
    }
    memory_flags = (
        "gpu-memory-utilization", "max-model-len", "kv-cache-dtype", "tensor-parallel-size", "max-num-seqs",
        "pipeline-parallel-size", "cpu-offload-gb", "language-model-only", "max-num-batched-tokens",
    )  # fmt: skip
    memory_rule = MEMORY_RULE
    emulated_formats = ("fp8", "nvfp4")
    long_context_variable = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"
    long_context_flags = ("hf-overrides", "rope-scaling")
    right_build = {
        "nvidia": "take the wheel on PyPI, or the image vllm/vllm-openai",
        "amd": "give pip_args the index of vLLM's ROCm wheels, or take the image vllm/vllm-openai-rocm",
    }

    def published_build(self, runtime: Runtime, flags: ParsedFlags) -> PublishedBuild | None:
        return cards.published_build(runtime, flags)

    def cuda_major(self, flags: ParsedFlags) -> int | None:
        return cards.cuda_major(flags)

    def unsupported_on(self, service: Service, flags: ParsedFlags, gpu: Gpu) -> Iterator[EngineFinding]:
        yield from super().unsupported_on(service, flags, gpu)
        yield from cards.too_new_for(service, flags, gpu)

    def poor_settings(self, service: Service, flags: ParsedFlags) -> Iterator[EngineFinding]:
        if flags.has("tool-call-parser") and not flags.has("enable-auto-tool-choice", "config"):
            message = "it has a tool-call-parser, and still refuses each request that lets the model choose a tool"
            yield EngineFinding(message, "add enable-auto-tool-choice", WARNING)

    def uses_other_hosts(self, flags: ParsedFlags) -> bool:
        return flags.text("distributed-executor-backend") == "ray" or flags.has("data-parallel-size-local")

    def takes_whole_gpu(self, flags: ParsedFlags) -> bool:
        return default_share(flags) == 1

    def conflicts(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        yield from super().conflicts(service, flags, nodes)
        if flags.switch("enable-auto-tool-choice") and not flags.has("tool-call-parser", "config"):
            yield EngineFinding("enable-auto-tool-choice needs a tool-call-parser", "add the model's parser", ERROR)

        if flags.switch("enable-log-outputs") and not flags.has("enable-log-requests", "config"):
            yield EngineFinding("enable-log-outputs needs enable-log-requests", "add it", ERROR)

        lacks_fp8 = any(gpu.arch in ARCHS_WITHOUT_FP8 for gpu in service.gpus)
        if cards.attention_backend(flags) == "TRITON_ATTN" and cards.has_fp8_cache(flags) and lacks_fp8:
            message = "Triton attention has no FP8 cache below sm_89"
            yield EngineFinding(message, "set attention-backend to FLASHINFER", ERROR)

        yield from _batch_too_small(flags)
        yield from _no_room_for_audio(service, flags)
        yield from _overflows_in_float16(service, flags)
        yield from _out_of_reach(flags)
        with suppress(InvalidFlagValue):  # A cache that hostctl cannot size is no fault.
            yield from hybrids.refused_settings(service, nodes)


def _batch_too_small(flags: ParsedFlags) -> Iterator[EngineFinding]:
    batch = flags.positive("max-num-batched-tokens")
    if batch is None:
        return
    sequences = flags.positive("max-num-seqs") or 0
    if batch < sequences:
        message = f"max-num-batched-tokens is {batch}, less than a token for each of max-num-seqs"
        yield EngineFinding(message, f"raise it to {sequences}, or lower max-num-seqs", ERROR)
    if flags.switch("enable-chunked-prefill") is False and flags.text("max-model-len") != "auto":
        context = flags.positive("max-model-len") or 0
        if batch < context:
            message = f"without chunked prefill, max-num-batched-tokens must hold all {context} of max-model-len"
            yield EngineFinding(message, "remove max-num-batched-tokens", ERROR)


def _no_room_for_audio(service: Service, flags: ParsedFlags) -> Iterator[EngineFinding]:
    """Whisper reads its sound in one batch, and the default batch is no larger than all sequences together."""
    config = model_info_for(service).config
    if config.get("model_type") != "whisper" or flags.text("max-model-len") == "auto":
        return
    batch = flags.positive("max-num-batched-tokens")
    if batch is None and (sequences := flags.positive("max-num-seqs")):
        batch = sequences * (flags.positive("max-model-len") or WHISPER_CONTEXT)
    if batch and batch < WHISPER_AUDIO_TOKENS:
        message = f"its batch has {batch} tokens, and Whisper's sound takes {WHISPER_AUDIO_TOKENS}"
        severity = WARNING if flags.is_before((0, 17)) else ERROR
        yield EngineFinding(message, f"set max-num-batched-tokens to {WHISPER_AUDIO_TOKENS} or more", severity)


def _overflows_in_float16(service: Service, flags: ParsedFlags) -> Iterator[EngineFinding]:
    model_type = model_info_for(service).config.get("model_type")
    if flags.text("dtype") in ("half", "float16") and model_type in REFUSED_IN_FLOAT16 and not flags.is_before((0, 10)):
        message = f"vLLM refuses to run {model_type} in float16, in which it overflows"
        yield EngineFinding(message, "remove dtype", ERROR)


def _out_of_reach(flags: ParsedFlags) -> Iterator[EngineFinding]:
    """Yield the settings with which it would start, and no proof could reach it."""
    if flags.has("uds"):
        yield EngineFinding("with uds it does not listen on its port", "remove uds, and keep it on loopback", ERROR)
    if flags.text("ssl-cert-reqs") == "2":
        message = "ssl-cert-reqs 2 demands a client's certificate, and hostctl has none to prove it with"
        yield EngineFinding(message, "remove it and set api_key, or check certificates in a proxy", ERROR)


CHECKS = VllmChecks()
