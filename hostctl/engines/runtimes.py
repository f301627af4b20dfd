"""Where a runtime's program is. A build is named by all that goes into it, so versions sit side by side."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.engines import engine_of
from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Gpu, Runtime, Service

RUNTIMES = "/opt/hostctl/runtimes"
TOOLKIT = {"nvidia": "/usr/local/cuda", "amd": "/opt/rocm"}
TOOLKIT_LIBRARIES = {"nvidia": "/usr/local/cuda/lib64", "amd": "/opt/rocm/lib"}
# The part of a runtime's env that reaches its build. The rest can change without a new one.
BUILD_VARIABLE = re.compile(r"(UV|CMAKE)_\w+|CC|CXX|(C|CXX|LD)FLAGS|CUDA(CXX|HOSTCXX|_HOME)|HIPCXX|(HIP|ROCM)_PATH")


@dataclass(frozen=True)
class Build:
    """A pip or git runtime, as one service needs it."""

    recipe: dict[str, Any]
    folder: str
    program: str
    search_paths: dict[str, list[str]]


def build_of(service: Service) -> Build | None:
    runtime = service.runtime
    if runtime is None or not (runtime.pip or runtime.git):
        return None
    engine = engine_of(service)
    vendors = sorted({gpu.vendor for gpu in service.gpus})
    if runtime.pip:
        recipe: dict[str, Any] = {"kind": "pip", "requirement": runtime.pip, "args": list(runtime.pip_args)}
    else:
        options = [*engine.cmake_options, *gpu_targets(service.gpus), *runtime.cmake_args]
        recipe = {"kind": "git", "url": runtime.git, "ref": runtime.ref, "args": options}
    recipe["env"] = {name: value for name, value in runtime.env.items() if BUILD_VARIABLE.fullmatch(name)}
    project, version = _project_and_version(runtime)
    folder = f"{RUNTIMES}/{place_name(f'{project}-{version}', recipe)}"
    if runtime.pip:
        # Engines compile kernels as they start, with programs from their environment and the vendor's toolkit.
        programs = f"{folder}/bin"
        paths = {"PATH": [programs, *(f"{TOOLKIT[vendor]}/bin" for vendor in vendors)]}
    else:
        programs = f"{folder}/build/bin"
        paths = {"LD_LIBRARY_PATH": [programs, *(TOOLKIT_LIBRARIES[vendor] for vendor in vendors)]}
    return Build(recipe, folder, f"{programs}/{runtime.program or engine.program(service) or project}", paths)


def container_engine(runtime: Runtime) -> str:
    return runtime.container_engine or "docker"


def image_tag(runtime: Runtime) -> str:
    """A local tag that is given to the image once and never moved, so a later pull of `latest` changes no service."""
    assert runtime.image is not None
    return f"localhost/hostctl:{place_name(runtime.image.rpartition('/')[2][:100], runtime.image).lstrip('-')}"


def program_path(service: Service) -> str:
    assert service.runtime is not None
    if build := build_of(service):
        return build.program
    if service.runtime.path is None:
        raise InvalidInput(f"{service.runtime.where()}: {service.runtime.name}: an image has no program on the host")
    return service.runtime.path


def with_search_paths(service: Service, env: dict[str, str]) -> dict[str, str]:
    """`env`, with the runtime's own folders put before any that it names."""
    build = build_of(service)
    given = {"PATH": SYSTEM_PATH, **env}
    paths = build.search_paths if build else {}
    return env | {name: ":".join(filter(None, [*folders, given.get(name)])) for name, folders in paths.items()}


def gpu_targets(gpus: tuple[Gpu, ...]) -> list[str]:
    """CMake options for these cards. Where one has no `arch`, the compiler looks at the cards that it finds."""
    options = []
    for vendor in sorted({gpu.vendor for gpu in gpus}):
        archs = sorted({(gpu.arch or "").removeprefix("sm_") for gpu in gpus if gpu.vendor == vendor})
        targets = ";".join(archs) if all(archs) else None
        if vendor == "nvidia":
            options += ["-DGGML_CUDA=ON", f"-DCMAKE_CUDA_ARCHITECTURES={targets or 'native'}"]
        else:
            # The variable has been renamed twice, and forks date from all three times.
            names = ("AMDGPU_TARGETS", "GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES") if targets else ()
            options += ["-DGGML_HIP=ON", *(f"-D{name}={targets}" for name in names)]
    return options


def place_name(label: str, identity: Any) -> str:
    """A file name that a person can read, and that differs whenever `identity` does."""
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '-', label)[:160].strip('-.')}-{digest}"


def _project_and_version(runtime: Runtime) -> tuple[str, str]:
    if runtime.git:
        return re.split("[/:]", runtime.git.rstrip("/").removesuffix(".git").rstrip("/"))[-1], runtime.ref or ""
    requirement = (runtime.pip or "").strip()
    if named := re.match(r"([A-Za-z0-9][\w.-]*)\s*(?:\[.*?\])?\s*(?:==\s*([\w.+!]+)|[<>=!~@;]|$)", requirement):
        return named[1], named[2] or ""
    # A wheel, by its path or address.
    project, _, rest = requirement.rstrip("/").rpartition("/")[2].partition("-")
    return project.replace("_", "-"), rest.partition("-")[0]
