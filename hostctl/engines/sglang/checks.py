"""What can be told of SGLang's flags without running it."""

import re
from collections.abc import Iterator

from hostctl.engines.builds import (
    CPU,
    CUDA,
    OTHER_HARDWARE,
    ROCM,
    PublishedBuild,
    compute_capability,
    image_name_and_tag,
    is_older,
)
from hostctl.engines.checks import ERROR, WARNING, DroppedFlag, EngineFinding, describe_gpu
from hostctl.engines.memory import model_info_for
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.engines.pytorch.checks import PytorchChecks
from hostctl.engines.pytorch.wheels import wheel_build
from hostctl.engines.sglang.memory import MEMORY_RULE
from hostctl.inventory.model.fleet import Gpu, Runtime, Service

FIRST_WITH_PIPELINED_SPECULATION = (1,)
FIRST_KNOWN_WITH_CUDA_13 = (0, 5, 14)
# The rules below hold in 0.5.14 and in 1.0.1.
OLDEST_CAPABILITY = 75
FA3_CAPABILITIES = range(80, 100)
BACKEND_BY_TAG = {"rocm|mi3": ROCM, "xeon": CPU, "cann|npu|xpu": OTHER_HARDWARE}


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
    right_build = {
        "nvidia": "take the wheel on PyPI, or a tag of lmsysorg/sglang that is for CUDA",
        "amd": "take a tag of lmsysorg/sglang with rocm in it",
    }

    def published_build(self, runtime: Runtime, flags: ParsedFlags) -> PublishedBuild | None:
        if runtime.pip:
            return wheel_build(runtime, None)
        name, tag = image_name_and_tag(runtime.image or "")
        if name in ("lmsysorg/sglang-rocm", "rocm/sgl-dev"):
            return PublishedBuild(ROCM)
        if name not in ("lmsysorg/sglang", "nvidia/sglang"):
            return None
        backends = [backend for pattern, backend in BACKEND_BY_TAG.items() if re.search(pattern, tag)]
        return PublishedBuild(backends[0] if backends else CUDA)

    def cuda_major(self, flags: ParsedFlags) -> int | None:
        return 13 if flags.is_from(FIRST_KNOWN_WITH_CUDA_13) else None

    def unsupported_on(self, service: Service, flags: ParsedFlags, gpu: Gpu) -> Iterator[EngineFinding]:
        yield from super().unsupported_on(service, flags, gpu)
        capability = compute_capability(gpu)
        if is_older(gpu, OLDEST_CAPABILITY):
            message = f"SGLang needs sm_{OLDEST_CAPABILITY} or newer, and {describe_gpu(gpu)} is older"
            yield EngineFinding(message, "run a GGUF of the model with llama.cpp, or take another card", ERROR)
        elif capability and capability not in FA3_CAPABILITIES and flags.text("attention-backend") == "fa3":
            message = f"fa3 runs on sm_80 to sm_90, and not on {describe_gpu(gpu)}"
            yield EngineFinding(message, "remove attention-backend, and SGLang chooses one that works", ERROR)

    def conflicts(self, service: Service, flags: ParsedFlags, nodes: int) -> Iterator[EngineFinding]:
        yield from super().conflicts(service, flags, nodes)
        has_stages = service.pipeline is not None or (flags.positive("pp-size") or 1) > 1
        if has_stages and flags.has("speculative-algorithm") and flags.is_before(FIRST_WITH_PIPELINED_SPECULATION):
            message = "this SGLang refuses speculation in a pipeline"
            yield EngineFinding(message, "remove the speculative flags", WARNING)

        if flags.has("ssl-certfile") and not flags.has("ssl-keyfile", "config"):
            yield EngineFinding("ssl-certfile needs its key", "add ssl-keyfile", ERROR)
        if flags.has("enable-torch-compile") and flags.has("disable-cuda-graph-padding"):
            message = "enable-torch-compile does not go with disable-cuda-graph-padding"
            yield EngineFinding(message, "remove one of them", ERROR)
        chunk = flags.positive("chunked-prefill-size")
        page = flags.positive("page-size") or 1
        if chunk and chunk % page:
            yield EngineFinding(f"chunked-prefill-size is no multiple of page-size, {page}", "make it one", ERROR)

        shape = model_info_for(service).shape
        caches_states = shape and any(layer.state for layer in shape.layers) and not flags.has("disable-radix-cache")
        strategy = flags.text("mamba-radix-cache-strategy", "mamba-scheduler-strategy")
        if caches_states and strategy == "no_buffer" and page > 1:
            yield EngineFinding("the strategy no_buffer takes only a page-size of 1", "remove one of them", ERROR)


CHECKS = SglangChecks()
