"""What the `pip` runtime of such an engine needs, beyond its packages."""

import re

from hostctl.agent.messages.artifacts import BuildStep
from hostctl.engines.runtimes import gpu_vendors
from hostctl.inventory.model.fleet import Service

# Every release from vLLM 0.17 and SGLang 0.5.14 on has wheels for these. The ones for ROCm are for the first only.
PYTHONS = ("3.12", "3.13", "3.11")
# This makes no context on a card, so it takes no memory from what is running there.
_LOAD_TEST = """\
import importlib, importlib.util, sys, torch
if not torch.cuda.is_available():
    sys.exit(f"PyTorch {torch.__version__} can use no GPU of this host")
for name in sys.argv[1:]:
    if importlib.util.find_spec(name):
        importlib.import_module(name)
"""
_ADVICE = (
    "The engine, its PyTorch and the GPU's driver must suit each other: CUDA 13 needs driver 580. "
    "Remove any --torch-backend from pip_args, upgrade the driver, or take a build for this one."
)


def usable_pythons(service: Service) -> tuple[str, ...]:
    """Return the versions of Python that the wheel can be installed in, the best first."""
    requirement = service.runtime.pip if service.runtime else None
    if tag := re.search(r"-cp3(\d+)-cp3\d+-", requirement or ""):
        return (f"3.{tag[1]}",)
    return PYTHONS[:1] if "amd" in gpu_vendors(service.gpus) else PYTHONS


def load_test(service: Service, *compiled_modules: str) -> tuple[BuildStep, ...]:
    """Return the step that fails a build which could not start, before any service stops for it."""
    if service.runtime is None or not service.gpus or "gpu-unsupported" in service.ignore:
        return ()
    env = service.runtime.env | service.env
    libraries = {name: value for name, value in env.items() if name.startswith(("LD_", "HSA_"))}
    arguments = ("-c", _LOAD_TEST, *compiled_modules)
    return (BuildStep(title="loading the engine's compiled parts", arguments=arguments, env=libraries, advice=_ADVICE),)


def kernel_download(service: Service, script: str) -> tuple[BuildStep, ...]:
    """Return the step that saves a first start from compiling kernels, unless the runtime is kept off the network."""
    if service.runtime is None or "nvidia" not in gpu_vendors(service.gpus):
        return ()
    if {"--no-index", "--offline"} & set(service.runtime.pip_args) or "UV_OFFLINE" in service.runtime.env:
        return ()
    advice = "Its first start will compile them instead, which takes minutes."
    return (BuildStep(title="downloading kernels", arguments=("-c", script), advice=advice, is_required=False),)
