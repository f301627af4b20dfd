"""The compilers of the GPUs' vendors, and which packages bring them."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.packages import install_packages, offered_version

TOOLKIT_FOLDERS = "/usr/local/cuda/bin:/opt/rocm/bin"
TOOLKIT_PROGRAM = {"nvidia": "nvcc", "amd": "hipconfig"}
_DISTRIBUTIONS_ROCM = ("hipcc", "libhipblas-dev", "librocblas-dev")
_HIP_CMAKE_LISTS = "ggml/src/ggml-hip/CMakeLists.txt"


def search_path() -> str:
    return f"{TOOLKIT_FOLDERS}:{os.environ['PATH']}"


def find_program(name: str) -> str | None:
    return shutil.which(name, path=search_path())


def cuda_package(major: object, minor: object) -> str:
    """Return NVIDIA's own package for a release of the toolkit."""
    return f"cuda-toolkit-{major}-{minor}"


def install_toolkit(job: Job, vendor: str, source: Path) -> None:
    """Install the vendor's own toolkit, or else the distribution's, for the project in `source`."""
    if vendor == "amd":
        _install_rocm(job, source)
    else:
        install_packages(job, *_cuda_choices())


def _install_rocm(job: Job, source: Path) -> None:
    """A distribution's ROCm is gigabytes too, and is often older than the project takes."""
    try:
        install_packages(job, ["rocm-hip-sdk"])
    except AgentError as error:
        offered = offered_version("hipcc")
        needed = _oldest_hip(source)
        if offered and needed and _numbers(offered) < _numbers(needed):
            reason = f"the project needs ROCm {needed}, and the distribution has {offered}"
            raise AgentError(f"{reason}. Add AMD's own package source to the host, since {error}") from None
        install_packages(job, ["rocm-hip-sdk"], _DISTRIBUTIONS_ROCM)


def _oldest_hip(source: Path) -> str | None:
    """Return the oldest ROCm that a ggml project says that it builds with."""
    with suppress(OSError):
        text = (source / _HIP_CMAKE_LISTS).read_text(errors="replace")
        if found := re.search(r"hip_VERSION\}? VERSION_LESS \"?([\d.]+)", text):
            return found[1]
    return None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]


def _cuda_choices() -> list[Sequence[str]]:
    import pynvml

    choices: list[Sequence[str]] = [["nvidia-cuda-toolkit"]]
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        # The driver cannot run what a newer toolkit builds. It gives version 12.4 as 12040.
        version = pynvml.nvmlSystemGetCudaDriverVersion()
        choices.insert(0, [cuda_package(version // 1000, version % 1000 // 10)])
    return choices
