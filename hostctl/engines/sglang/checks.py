"""What can be told of SGLang's flags without running it."""

from collections.abc import Iterator

from hostctl.engines.checks import WARNING, DroppedFlag, EngineFinding
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.engines.pytorch.checks import PytorchChecks
from hostctl.engines.sglang.memory import MEMORY_RULE
from hostctl.inventory.model.fleet import Service

FIRST_WITH_PIPELINED_SPECULATION = (1,)


class SglangChecks(PytorchChecks):
    dropped_flags = {
        "mamba-scheduler-strategy": DroppedFlag((1, 0), "by 1.0.1", "use --mamba-radix-cache-strategy"),
        "cuda-graph-max-bs": DroppedFlag((1, 0), "by 1.0.1", "use --cuda-graph-max-bs-decode"),
        "stream-output": DroppedFlag((1, 0), "by 1.0.1", "use --incremental-streaming-output"),
        "disable-cuda-graph": DroppedFlag(
            (1, 0), "in 1.0", "use --disable-decode-cuda-graph and --disable-prefill-cuda-graph"
        ),
        "enable-dp-attention": DroppedFlag((1, 0), "in 1.0", "use --attn-dp-size"),
    }
    memory_flags = ("mem-fraction-static", "context-length", "kv-cache-dtype", "tensor-parallel-size")
    memory_rule = MEMORY_RULE
    emulated_formats = ("fp8",)
    long_context_variable = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"
    long_context_flags = ("json-model-override-args",)

    def conflicts(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        yield from super().conflicts(service, flags, nodes)
        has_stages = service.pipeline is not None or (flags.positive("pp-size") or 1) > 1
        if has_stages and flags.has("speculative-algorithm") and flags.is_before(FIRST_WITH_PIPELINED_SPECULATION):
            message = "this SGLang refuses speculation in a pipeline"
            yield EngineFinding(message, "remove the speculative flags", WARNING)


CHECKS = SglangChecks()
