"""What vLLM cannot do on a card. The rules were read in releases 0.17 to 0.36."""

from collections.abc import Iterator

from hostctl.engines.builds import (
    CPU,
    CUDA,
    OLDEST_FOR_CUDA_13,
    OTHER_HARDWARE,
    ROCM,
    PublishedBuild,
    image_name_and_tag,
    is_older,
)
from hostctl.engines.checks import ERROR, EngineFinding, describe_gpu
from hostctl.engines.memory import model_info_for
from hostctl.engines.memory.model_info import quantization_config
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.engines.pytorch.wheels import wheel_build
from hostctl.inventory.model.fleet import Gpu, Runtime, Service

FIRST_WITH_CUDA_13 = (0, 20)
OLDEST_FOR_CUDA_12 = 70
OLDEST_FOR_BFLOAT16 = 80
OLDEST_FOR_QUANTISATION = {"awq": 75, "mxfp4": 80}
OLDEST_FOR_ATTENTION = {"FLASH_ATTN": 80, "FLASHINFER": 75}
OLDEST_FOR_ATTENTION_WITH_FP8 = {"FLASH_ATTN": 90}
BACKEND_BY_IMAGE = {
    **dict.fromkeys(("vllm/vllm-openai", "nvidia/vllm"), CUDA),
    **dict.fromkeys(("vllm/vllm-openai-rocm", "rocm/vllm", "rocm/vllm-dev"), ROCM),
    **dict.fromkeys(("vllm/vllm-openai-cpu", "q9t5s3a7/vllm-cpu-release-repo"), CPU),
    **dict.fromkeys(("vllm/vllm-tpu", "intel/vllm"), OTHER_HARDWARE),
}


def cuda_major(flags: ParsedFlags) -> int | None:
    """Return the CUDA that the release's usual wheel and image are built for."""
    if flags.version is None:
        return None
    return 13 if flags.is_from(FIRST_WITH_CUDA_13) else 12


def published_build(runtime: Runtime, flags: ParsedFlags) -> PublishedBuild | None:
    oldest = OLDEST_FOR_CUDA_13 if cuda_major(flags) == 13 else OLDEST_FOR_CUDA_12
    if runtime.pip:
        return wheel_build(runtime, oldest)
    name, tag = image_name_and_tag(runtime.image or "")
    if name not in BACKEND_BY_IMAGE:
        return None
    if "cu12" in tag:
        oldest = OLDEST_FOR_CUDA_12
    elif "cu13" in tag:
        oldest = OLDEST_FOR_CUDA_13
    return PublishedBuild(BACKEND_BY_IMAGE[name], oldest)


def too_new_for(service: Service, flags: ParsedFlags, gpu: Gpu) -> Iterator[EngineFinding]:
    """Yield the data types and kernels that it is asked for, and refuses on this card."""
    for flag in ("dtype", "kv-cache-dtype"):
        if flags.text(flag) == "bfloat16" and is_older(gpu, OLDEST_FOR_BFLOAT16):
            yield _needs(
                f"{flag} bfloat16", OLDEST_FOR_BFLOAT16, gpu, f"remove {flag}, and vLLM chooses one that works"
            )

    model = model_info_for(service)
    method = str(quantization_config(model.config).get("quant_method") or model.stated_format).lower()
    is_added_by_build = service.runtime is not None and method in service.runtime.formats
    if method in OLDEST_FOR_QUANTISATION and is_older(gpu, OLDEST_FOR_QUANTISATION[method]) and not is_added_by_build:
        yield _needs(method.upper(), OLDEST_FOR_QUANTISATION[method], gpu, "take a GPTQ quantisation of the model")

    backend = attention_backend(flags)
    fix = "remove attention-backend, and vLLM chooses one that works"
    if is_older(gpu, OLDEST_FOR_ATTENTION.get(backend, 0)):
        yield _needs(backend, OLDEST_FOR_ATTENTION[backend], gpu, fix)
    elif has_fp8_cache(flags) and is_older(gpu, OLDEST_FOR_ATTENTION_WITH_FP8.get(backend, 0)):
        yield _needs(f"{backend} with an FP8 cache", OLDEST_FOR_ATTENTION_WITH_FP8[backend], gpu, fix)


def attention_backend(flags: ParsedFlags) -> str:
    """Return the backend that the user has chosen, or ""."""
    return (flags.text("attention-backend") or flags.env.get("VLLM_ATTENTION_BACKEND", "")).upper()


def has_fp8_cache(flags: ParsedFlags) -> bool:
    return (flags.text("kv-cache-dtype") or "").startswith("fp8")


def _needs(what: str, capability: int, gpu: Gpu, fix: str) -> EngineFinding:
    return EngineFinding(f"{what} needs sm_{capability} or newer, and {describe_gpu(gpu)} is older", fix, ERROR)
