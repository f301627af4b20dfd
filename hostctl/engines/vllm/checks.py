"""What can be told of vLLM's flags without running it."""

from collections.abc import Iterator

from hostctl.engines.checks import ERROR, DroppedFlag, EngineFinding
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.engines.pytorch.checks import PytorchChecks
from hostctl.engines.vllm.memory import MEMORY_RULE, default_share
from hostctl.inventory.model.fleet import Service

ARCHS_WITHOUT_FP8 = ("sm_75", "sm_80", "sm_86")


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

    def uses_other_hosts(self, flags: ParsedFlags) -> bool:
        return flags.text("distributed-executor-backend") == "ray" or flags.has("data-parallel-size-local")

    def takes_whole_gpu(self, flags: ParsedFlags) -> bool:
        return default_share(flags) == 1

    def conflicts(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        yield from super().conflicts(service, flags, nodes)
        if flags.switch("enable-auto-tool-choice") and not flags.has("tool-call-parser", "config"):
            yield EngineFinding("enable-auto-tool-choice needs a tool-call-parser", "add the model's parser", ERROR)

        backend = flags.text("attention-backend") or flags.env.get("VLLM_ATTENTION_BACKEND")
        has_fp8_cache = (flags.text("kv-cache-dtype") or "").startswith("fp8")
        if backend == "TRITON_ATTN" and has_fp8_cache and any(gpu.arch in ARCHS_WITHOUT_FP8 for gpu in service.gpus):
            message = "Triton attention has no FP8 cache below sm_89"
            yield EngineFinding(message, "set attention-backend to FLASHINFER", ERROR)


CHECKS = VllmChecks()
