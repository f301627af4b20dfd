"""What a `pip` runtime's requirement and arguments say of the wheel that it installs."""

import re
from collections.abc import Iterator

from hostctl.engines.builds import CPU, CUDA, ROCM, PublishedBuild
from hostctl.engines.checks import ERROR, WARNING, EngineFinding
from hostctl.engines.flags import flag_value
from hostctl.inventory.model.fleet import Runtime

_BACKEND_BY_LABEL = {"rocm": ROCM, "cpu": CPU, "cu": CUDA}
_OTHER_SOURCE = re.compile(r"(^| )(-i|-f)|index|find.links|no.binary", re.IGNORECASE)


def wheel_build(runtime: Runtime, oldest_capability: int | None) -> PublishedBuild | None:
    """Return what the wheel is built for, if that can be told. The one on the default index is for CUDA."""
    requirement = runtime.pip or ""
    if label := re.search(r"\d(?:\+|%2B)(rocm|cpu|cu)", requirement):
        return PublishedBuild(_BACKEND_BY_LABEL[label[1]])
    if not _names_the_engine(runtime):
        return None
    sources = _sources(runtime)
    if not _OTHER_SOURCE.search(sources):
        return PublishedBuild(CUDA, oldest_capability, ERROR)
    if re.search("rocm|amd|cpu|find.links|(^| )-f|no.binary", sources, re.IGNORECASE):
        return None
    return PublishedBuild(CUDA, oldest_capability, WARNING)  # The index is probably a mirror.


def wrong_torch(runtime: Runtime, cuda_major: int | None) -> Iterator[EngineFinding]:
    """Report a choice of PyTorch that may not suit the default index's wheel, which is built for `cuda_major`."""
    backend = flag_value(runtime.pip_args, "--torch-backend") or runtime.env.get("UV_TORCH_BACKEND")
    if not backend or not _names_the_engine(runtime) or _OTHER_SOURCE.search(_sources(runtime)):
        return
    if cuda_major and backend.startswith(f"cu{cuda_major}"):
        return
    if backend == "auto":
        message = "--torch-backend=auto chooses PyTorch by the driver, and the engine's wheel is built for one CUDA"
    elif cuda_major:
        message = f"--torch-backend is {backend}, and {runtime.pip} is built for CUDA {cuda_major}"
    else:
        return
    yield EngineFinding(message, "remove it, and the wheel gets the PyTorch that it was built with", WARNING)


def _names_the_engine(runtime: Runtime) -> bool:
    """Whether the requirement is the engine's own package, and not a fork, a file or a repository."""
    return re.fullmatch(rf"(?i)\s*{runtime.engine}\s*(\[.*?\])?\s*([<>=!~][^+@]*)?", runtime.pip or "") is not None


def _sources(runtime: Runtime) -> str:
    variables = [f"{name}={value}" for name, value in runtime.env.items() if name.startswith("UV_")]
    return " ".join(word for word in [*runtime.pip_args, *variables] if "torch" not in word.lower().partition("=")[0])
