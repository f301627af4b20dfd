"""Which cards a published wheel or image is built for. Each engine reads that from the names that its makers use."""

import re

from hostctl.agent.frozen import frozen
from hostctl.engines.checks import ERROR, EngineFinding, describe_gpu
from hostctl.inventory.model.fleet import Gpu, Runtime

CUDA = "CUDA"
ROCM = "ROCm"
CPU = "the CPU"
OTHER_HARDWARE = "other hardware"
BACKEND_BY_VENDOR = {"nvidia": CUDA, "amd": ROCM}
# CUDA 13 dropped the cards before Turing.
OLDEST_FOR_CUDA_13 = 75


@frozen
class PublishedBuild:
    backend: str
    oldest_capability: int | None = None
    """The oldest NVIDIA card that it has kernels for, like 75 for sm_75."""
    severity: str = ERROR
    """It is a warning where the inventory leaves room for another build."""


def mismatch(runtime: Runtime, build: PublishedBuild, gpu: Gpu, right_build: str) -> EngineFinding | None:
    """Report a build that cannot use this card. `right_build` says where to get one for the card's vendor."""
    name = runtime.image or runtime.pip
    if build.backend != BACKEND_BY_VENDOR[gpu.vendor]:
        message = f"{name} is built for {build.backend}, and {describe_gpu(gpu)} needs {BACKEND_BY_VENDOR[gpu.vendor]}"
        return EngineFinding(message, right_build, build.severity)
    if build.oldest_capability and is_older(gpu, build.oldest_capability):
        message = f"{name} needs sm_{build.oldest_capability} or newer, and {describe_gpu(gpu)} is older"
        return EngineFinding(message, "take a build with kernels for that card, or another card", build.severity)
    return None


def image_name_and_tag(image: str) -> tuple[str, str]:
    """Return the last two parts of an image's name, which a mirror keeps, and its tag."""
    *folders, last = image.partition("@")[0].split("/")
    name, _, tag = last.partition(":")
    return "/".join([*folders[-1:], name]), tag


def compute_capability(gpu: Gpu) -> int | None:
    match = re.match(r"sm_(\d+)", gpu.arch or "")
    return int(match[1]) if match else None


def is_older(gpu: Gpu, capability: int) -> bool:
    """Whether it is an NVIDIA card that is known to be below this compute capability."""
    own = compute_capability(gpu)
    return own is not None and own < capability
