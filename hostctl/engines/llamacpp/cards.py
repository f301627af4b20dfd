"""Which cards llama.cpp's own images run on, and which cache types its builds have kernels for."""

import re
from collections.abc import Iterator

from hostctl.engines.builds import (
    CPU,
    CUDA,
    OLDEST_FOR_CUDA_13,
    OTHER_HARDWARE,
    ROCM,
    PublishedBuild,
    image_name_and_tag,
    mismatch,
)
from hostctl.engines.checks import ERROR, WARNING, EngineFinding, describe_gpu
from hostctl.engines.parsed_flags import ParsedFlags
from hostctl.inventory.model.fleet import VULKAN, Gpu, Runtime, Service

IMAGES = ("ggml-org/llama.cpp", "ggerganov/llama.cpp")
BUILD_BY_TAG: dict[str | None, PublishedBuild] = {
    None: PublishedBuild(CPU),
    "cuda": PublishedBuild(CUDA, 50),
    "cuda12": PublishedBuild(CUDA, 50),
    "cuda13": PublishedBuild(CUDA, OLDEST_FOR_CUDA_13),
    "rocm": PublishedBuild(ROCM),
    **dict.fromkeys(("intel", "musa", "openvino"), PublishedBuild(OTHER_HARDWARE)),
}
RIGHT_IMAGE = {"nvidia": "take the tag server-cuda", "amd": "take the tag server-rocm"}
OLD_RADEONS = ("gfx8", "gfx900", "gfx906", "gfx101")
# A build has flash attention for these cache types unasked, if K and V are alike.
USUAL_CACHE_TYPES = ("f16", "bf16", "f32", "q4_0", "q8_0", "f8_e4m3")
OPTIONAL_CACHE_TYPES = ("q4_1", "q5_0", "q5_1")
# Up to this build, attention with other types runs on the CPU. Some time after, the GPU came to convert them.
LAST_KNOWN_TO_USE_THE_CPU = (10819,)


def wrong_image(runtime: Runtime, gpu: Gpu) -> Iterator[EngineFinding]:
    name, tag = image_name_and_tag(runtime.image or "")
    variant = re.fullmatch(r"(?:server|full|light)(?:-([a-z]{4,}\d*))?(?:-[bv][\d.]+)?", tag)
    if name not in IMAGES or variant is None:
        return
    is_vulkan = variant[1] == VULKAN
    if is_vulkan and runtime.backend != VULKAN:
        message = f"{runtime.image} is built for Vulkan, and its runtime does not say so"
        yield EngineFinding(message, "give the runtime backend: vulkan", ERROR)
    elif runtime.backend == VULKAN and not is_vulkan:
        yield EngineFinding(f"{runtime.image} is not built for Vulkan", "take the tag server-vulkan", ERROR)
    elif variant[1] not in BUILD_BY_TAG:
        return
    elif found := mismatch(runtime, BUILD_BY_TAG[variant[1]], gpu, RIGHT_IMAGE[gpu.vendor]):
        yield found
    elif (gpu.arch or "").startswith(OLD_RADEONS):
        message = f"recent releases of {runtime.image} have no kernels for {describe_gpu(gpu)}"
        yield EngineFinding(
            message, "take the tag server-vulkan with backend: vulkan, or build it with a git runtime", WARNING
        )


def slow_cache_types(service: Service, flags: ParsedFlags) -> Iterator[EngineFinding]:
    runtime = service.runtime
    if (
        runtime is None
        or not service.gpus
        or flags.switch("flash-attn") is False
        or not _is_stock_build(runtime, flags)
    ):
        return
    key = flags.text("cache-type-k") or "f16"
    value = flags.text("cache-type-v") or "f16"
    if "iq4_nl" in (key, value):
        message = "no GPU kernel has flash attention for an iq4_nl cache, so prompts are read many times slower"
        yield EngineFinding(message, "set cache-type-k and cache-type-v to q8_0 or q4_0", WARNING)
        return
    is_known = {key, value} <= {*USUAL_CACHE_TYPES, *OPTIONAL_CACHE_TYPES}
    is_usual = key == value and key in USUAL_CACHE_TYPES
    options = " ".join(runtime.cmake_args)
    is_compiled = re.search(rf"(?i)FA_ALL_QUANTS(:BOOL)?=(on|1|true|yes)|FA_QUANTS\S*=(all|\S*{key}-{value})", options)
    if not is_known or is_usual or is_compiled:
        return
    if flags.version is not None and flags.version <= LAST_KNOWN_TO_USE_THE_CPU:
        effect = "reads prompts many times slower, on the CPU"
    else:
        effect = "is slower: it converts the cache for each token, or in older releases uses the CPU"
    message = f"with cache-type-k {key} and cache-type-v {value}, a usual build {effect}"
    option = "-DGGML_CUDA_FA_ALL_QUANTS=ON"
    other_way = f"add {option} to the runtime's cmake_args" if runtime.git else f"use a build made with {option}"
    yield EngineFinding(message, f"set both to q8_0 or both to q4_0, or {other_way}", WARNING)


def _is_stock_build(runtime: Runtime, flags: ParsedFlags) -> bool:
    """Whether nothing says that it is a fork or a Vulkan build, which have kernels of their own."""
    if runtime.formats or (runtime.version and flags.version is None):
        return False
    if runtime.backend == VULKAN:
        return False
    if runtime.image:
        return image_name_and_tag(runtime.image)[0] in IMAGES
    return runtime.git is None or runtime.git.rstrip("/").removesuffix(".git").endswith(IMAGES)
