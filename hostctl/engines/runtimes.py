"""Where a runtime's program is. A build is named by all that goes into it, so versions sit side by side."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.engines import engine_of
from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Gpu, Runtime, Service

RUNTIMES = "/opt/hostctl/runtimes"
TOOLKIT = {"nvidia": "/usr/local/cuda", "amd": "/opt/rocm"}
TOOLKIT_LIBRARIES = {"nvidia": "/usr/local/cuda/lib64", "amd": "/opt/rocm/lib"}
# Only these variables of a runtime's env reach its build, so the others can change without a new one.
BUILD_VARIABLE = re.compile(r"(UV|CMAKE)_\w+|CC|CXX|(C|CXX|LD)FLAGS|CUDA(CXX|HOSTCXX|_HOME)|HIPCXX|(HIP|ROCM)_PATH")


@frozen
class Build:
    """A pip or git runtime, as one service needs it."""

    recipe: dict[str, Any]
    """All that goes into it. Its hash names the folder, so a new key would rebuild and restart every service."""
    folder: str
    program: str
    search_paths: dict[str, list[str]]
    """Folders to put at the front of variables like PATH."""


def build_of(service: Service) -> Build | None:
    """Return what the host must install or compile for the service, or None if its runtime is a path or an image."""
    runtime = service.runtime
    if runtime is None or not (runtime.pip or runtime.git):
        return None
    recipe = _recipe(service, runtime)
    project, version = _project_and_version(runtime)
    folder = f"{RUNTIMES}/{place_name(f'{project}-{version}', recipe)}"
    vendors = gpu_vendors(service.gpus)
    if runtime.pip:
        # Engines compile kernels as they start, with programs from their environment and the vendor's toolkit.
        programs = f"{folder}/bin"
        search_paths = {"PATH": [programs, *(f"{TOOLKIT[vendor]}/bin" for vendor in vendors)]}
    else:
        programs = f"{folder}/build/bin"
        search_paths = {"LD_LIBRARY_PATH": [programs, *(TOOLKIT_LIBRARIES[vendor] for vendor in vendors)]}
    program = runtime.program or engine_of(service).program(service) or project
    return Build(recipe, folder, f"{programs}/{program}", search_paths)


def container_engine(runtime: Runtime) -> str:
    return runtime.container_engine or "docker"


def image_tag(runtime: Runtime) -> str:
    """Return a local tag for the image. It is given once and never moved, so a later pull changes no service."""
    assert runtime.image is not None
    label = runtime.image.rpartition("/")[2][:100]
    return f"localhost/hostctl:{place_name(label, runtime.image).lstrip('-')}"


def program_path(service: Service) -> str:
    """Return where the service's program is on its host. Raises InvalidInput for an image."""
    assert service.runtime is not None
    if build := build_of(service):
        return build.program
    if service.runtime.path is None:
        raise InvalidInput(f"{service.runtime.where()}: {service.runtime.name}: an image has no program on the host")
    return service.runtime.path


def with_search_paths(service: Service, env: dict[str, str]) -> dict[str, str]:
    """Return `env` with the runtime's own folders put before any that it names."""
    result = dict(env)
    build = build_of(service)
    if build is None:
        return result
    current = {"PATH": SYSTEM_PATH, **env}
    for name, folders in build.search_paths.items():
        result[name] = ":".join(folders)
        if current.get(name):
            result[name] += f":{current[name]}"
    return result


def gpu_vendors(gpus: Iterable[Gpu]) -> list[str]:
    return sorted({gpu.vendor for gpu in gpus})


def place_name(label: str, identity: Any) -> str:
    """Return a file name that a person can read, and that differs whenever `identity` does."""
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    readable = re.sub(r"[^A-Za-z0-9_.-]+", "-", label)[:160].strip("-.")
    return f"{readable}-{digest}"


def _recipe(service: Service, runtime: Runtime) -> dict[str, Any]:
    env = {name: value for name, value in runtime.env.items() if BUILD_VARIABLE.fullmatch(name)}
    if runtime.pip:
        return {"kind": "pip", "requirement": runtime.pip, "args": list(runtime.pip_args), "env": env}
    options = [*engine_of(service).cmake_options, *_ggml_options(service.gpus), *runtime.cmake_args]
    return {"kind": "git", "url": runtime.git, "ref": runtime.ref, "args": options, "env": env}


def _ggml_options(gpus: tuple[Gpu, ...]) -> list[str]:
    """Return the CMake options that build any ggml project for these cards. Other projects ignore them.

    Where a card has no `arch`, the compiler looks at the cards that it finds.
    """
    options = []
    for vendor in gpu_vendors(gpus):
        archs = sorted({(gpu.arch or "").removeprefix("sm_") for gpu in gpus if gpu.vendor == vendor})
        targets = ";".join(archs) if all(archs) else None
        if vendor == "nvidia":
            options += ["-DGGML_CUDA=ON", f"-DCMAKE_CUDA_ARCHITECTURES={targets or 'native'}"]
            continue
        options.append("-DGGML_HIP=ON")
        if targets:
            # The variable has been renamed twice, and forks date from all three times.
            options += [f"-D{name}={targets}" for name in ("AMDGPU_TARGETS", "GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES")]
    return options


def _project_and_version(runtime: Runtime) -> tuple[str, str]:
    if runtime.git:
        address = runtime.git.rstrip("/").removesuffix(".git").rstrip("/")
        return re.split("[/:]", address)[-1], runtime.ref or ""
    requirement = (runtime.pip or "").strip()
    if named := re.match(r"([A-Za-z0-9][\w.-]*)\s*(?:\[.*?\])?\s*(?:==\s*([\w.+!]+)|[<>=!~@;]|$)", requirement):
        return named[1], named[2] or ""
    # Anything else is the path or address of a wheel.
    project, _, rest = requirement.rstrip("/").rpartition("/")[2].partition("-")
    return project.replace("_", "-"), rest.partition("-")[0]
