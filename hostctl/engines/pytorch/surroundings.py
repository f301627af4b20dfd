"""What these engines need around them: they compile kernels as they start, and write code and caches."""

import re
from pathlib import PurePosixPath

from hostctl.agent.messages.service import SERVICE_USER, service_home
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.engines.runtimes import TOOLKIT, gpu_vendors, image_tag
from hostctl.inventory.model.fleet import Container, Service

# Each compiler takes up to 8 GiB, at a time when the weights already fill the same memory.
COMPILERS_ON_UNIFIED_MEMORY = 2
KERNEL_FOLDERS = {"cache": "/root/.cache", "triton": "/root/.triton"}
ROOT = ("root", "0")


def variables(service: Service) -> dict[str, str]:
    """Return the variables without which some models or hosts fail after the weights have loaded."""
    assert service.runtime is not None
    found = {}
    if service.runtime.path:
        found["PATH"] = _search_path(service, service.runtime.path)
    if service.model and service.model.hf:
        found |= _writable_hub_folders(service)
    if any(gpu.unified for gpu in service.gpus):
        found["MAX_JOBS"] = str(COMPILERS_ON_UNIFIED_MEMORY)
    return found


def kernel_volumes(service: Service) -> list[str]:
    """Return the volumes that keep a container's compiled kernels, but for folders that the user mounts.

    They are named after the image, since a new volume starts as a copy of what the image has there.
    """
    assert service.runtime is not None
    if service.user not in (None, *ROOT):
        return []
    settings = service.container or Container()
    users_options = " ".join([*settings.volumes, *settings.run_args])
    image = image_tag(service.runtime).rpartition(":")[2]
    volumes = []
    for name, folder in KERNEL_FOLDERS.items():
        if not re.search(rf"[:= ](/root|{re.escape(folder)})/?([:, ]|$)", users_options):
            volumes.append(f"hostctl-{name}-{image}:{folder}")
    return volumes


def _search_path(service: Service, program: str) -> str:
    """Return the PATH of a shell in which the program's environment is active. Its `ninja` is in the same folder."""
    system_folders = SYSTEM_PATH.split(":")
    folders = [str(PurePosixPath(program).parent), *(f"{TOOLKIT[vendor]}/bin" for vendor in gpu_vendors(service.gpus))]
    return ":".join([*(folder for folder in folders if folder not in system_folders), *system_folders])


def _writable_hub_folders(service: Service) -> dict[str, str]:
    """Only root can write the host's cache. The model is given by its path, so the engine does not need that cache."""
    assert service.runtime is not None
    if service.user in ROOT:
        return {}
    if service.runtime.image:
        return {"HF_MODULES_CACHE": "/tmp/huggingface-modules"} if service.user else {}
    if service.user not in (None, SERVICE_USER):
        return {"HF_HOME": "~/.cache/huggingface"}  # The hub's client expands the ~.
    home = f"/var/lib/{service_home(service.name)}/.cache/huggingface"
    # The second still holds if the user points the first at the host's cache.
    return {"HF_HOME": home, "HF_MODULES_CACHE": f"{home}/modules"}
