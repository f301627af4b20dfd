"""An `image` runtime as commands for Podman or Docker. The client stays attached, as the unit's main process."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from hostctl.engines import engine_of
from hostctl.engines.models import hf_home
from hostctl.engines.runtimes import container_engine, place_name
from hostctl.inventory.model.fleet import Container, Host, Service

DEFAULT_SHM_MIB = 16384
STOP_TIMEOUT_S = 30
PINNING = {"nvidia": ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES"), "amd": ("ROCR_VISIBLE_DEVICES",)}
BUILT_IN_NETWORK = re.compile(r"host|none|bridge|default|private|pasta|slirp4netns|.*:.*")
# Quiet, so that the unit's last lines are the engine's. Two units may create the network at once.
CREATE_IF_MISSING = (
    '{ "$0" network inspect "$1" 2>&1 || "$0" network create "$1" || "$0" network inspect "$1"; } >/dev/null'
)
STOP = f'"$0" stop -t {STOP_TIMEOUT_S} "$1" >/dev/null 2>&1'
# Docker removes a stopped container in the background, and until then refuses both its name and a second removal.
REMOVE = (
    'for _ in $(seq 50); do "$0" container inspect "$1" >/dev/null 2>&1 || exit 0; '
    '"$0" rm --force --volumes "$1" >/dev/null || sleep 0.2; done; exit 1'
)
# Options that would undo what the unit relies on, and what to use for each.
WRITTEN_OPTIONS = {
    **dict.fromkeys(("-d", "--detach", "--restart", "--name", "--rm", "--pull"), ""),
    **dict.fromkeys(("--network", "--net"), "container.network"),
    "--entrypoint": "container.entrypoint",
    "--gpus": "gpus",
}


def container_name(service: Service) -> str:
    """Never the bare name, which may be that of a container that the user made."""
    plain = re.fullmatch(r"[\w.-]+", service.name)
    return f"hostctl-{service.name if plain else place_name(service.name, service.name)}"


def run_options(service: Service, host: Host, env: dict[str, str], secret_names: Iterable[str]) -> list[str]:
    """The words between `run` and the image. `--env NAME` hands on a variable of the unit's, value unseen."""
    assert service.runtime is not None
    engine, settings = container_engine(service.runtime), service.container or Container()
    vendors = sorted({gpu.vendor for gpu in service.gpus})
    handed_on = [*(name for vendor in vendors for name in PINNING[vendor]), *secret_names]
    return [
        *("--rm", "--pull", "never", "--no-healthcheck"),
        *("--name", container_name(service), "--label", f"hostctl.unit={service.name}.service"),
        # Its processes join the unit's cgroup, and its output reaches the journal once.
        *(("--cgroups", "split", "--log-driver", "none") if engine == "podman" else ()),
        *(word for vendor in vendors for word in _device_options(vendor, engine)),
        *_network_options(service, settings),
        *_memory_options(service, settings),
        *_each("--volume", _volumes(service, host, settings)),
        *_each("--env", [*handed_on, *(f"{name}={value}" for name, value in env.items())]),
        *(("--user", service.user) if service.user else ()),
        *(() if settings.entrypoint is None else ("--entrypoint", settings.entrypoint)),
        *settings.run_args,
    ]


def asking_options(service: Service, host: Host, env: dict[str, str]) -> list[str]:
    """For a run that only reads flags: with the service's files and drivers, and with no network."""
    assert service.runtime is not None
    engine, settings = container_engine(service.runtime), service.container or Container()
    return [
        *("--rm", "--pull", "never", "--no-healthcheck", "--network", "none"),
        *(word for vendor in sorted({gpu.vendor for gpu in service.gpus}) for word in _device_options(vendor, engine)),
        *_each("--volume", _volumes(service, host, settings)),
        *_each("--env", [f"{name}={value}" for name, value in env.items()]),
        *(("--user", service.user) if service.user else ()),
        *(() if settings.entrypoint is None else ("--entrypoint", settings.entrypoint)),
    ]


def lifecycle(service: Service) -> dict[str, list[list[str]]]:
    """The commands around `run`. Ending the client leaves its container running, so each stop removes it by name."""
    assert service.runtime is not None
    engine, name = container_engine(service.runtime), container_name(service)
    remove = ["/bin/sh", "-c", REMOVE, engine, name]
    network = _own_network(service.container or Container())
    return {
        "before": [remove, *([["/bin/sh", "-c", CREATE_IF_MISSING, engine, network]] if network else [])],
        "stop": [["/bin/sh", "-c", STOP, engine, name]],
        "after": [remove],
    }


def container_faults(service: Service) -> Iterator[tuple[str, str]]:
    runtime, settings = service.runtime, service.container or Container()
    if runtime is None:
        return
    if not runtime.image:
        if service.container:
            yield "container", f"has no effect, since the runtime {runtime.name} is not an image; remove it"
        return
    for option in (word.partition("=")[0] for word in settings.run_args):
        if (key := WRITTEN_OPTIONS.get(option)) is not None:
            yield "container", f"hostctl decides {option} itself; " + (f"set {key} instead" if key else "remove it")
    if service.model and ":" in (service.model.path or ""):
        yield "model", "a path with a colon cannot be mounted in a container; link to it from a plainer one"
    if settings.network == "none" and service.port is not None:
        yield "container", "with no network, nothing can reach its port; remove network"
    if not runtime.pass_args:
        key_flag = service.api_key and engine_of(service).key_file
        lost = {"args": service.args, "pipeline": service.pipeline, "api_key": key_flag}
        for key in (key for key, value in lost.items() if value):
            yield key, f"cannot reach the engine, since the runtime {runtime.name} has pass_args: false; use env"


def _device_options(vendor: str, engine: str) -> list[str]:
    """Every card of the vendor, so that they are numbered as on the host and the same variables pin them."""
    if vendor == "amd":
        return _each("--device", ["/dev/kfd", "/dev/dri"])
    return ["--gpus", "all"] if engine == "docker" else ["--device", "nvidia.com/gpu=all"]


def _network_options(service: Service, settings: Container) -> list[str]:
    if service.uses_host_network:
        return ["--network", "host"]
    words = ["--network", settings.network] if settings.network else []
    if _own_network(settings):
        words += ["--network-alias", service.name]
    if settings.publish and service.port is not None:
        listen = f"[{service.listen}]" if ":" in service.listen else service.listen
        words += ["--publish", f"{listen}:{service.port}:{service.port}"]
    return words


def _own_network(settings: Container) -> str | None:
    return None if BUILT_IN_NETWORK.fullmatch(settings.network or "default") else settings.network


def _memory_options(service: Service, settings: Container) -> list[str]:
    words = ["--ipc", settings.ipc] if settings.ipc else []
    size = settings.shm_size or (DEFAULT_SHM_MIB if engine_of(service).shares_memory else None)
    # The host's /dev/shm has its own size, and Podman refuses to be given another.
    return words if settings.ipc == "host" or size is None else [*words, "--shm-size", f"{size}m"]


def _volumes(service: Service, host: Host, settings: Container) -> list[str]:
    """The model is at the same path as on the host, unless the user mounts something else there."""
    if service.model is None:
        return list(settings.volumes)
    folder, mode = (_model_folder(service.model.path), "ro") if service.model.path else (hf_home(host), "rw")
    taken = {PurePosixPath(volume.split(":")[1]) for volume in settings.volumes if ":" in volume}
    return [*([] if PurePosixPath(folder) in taken else [f"{folder}:{folder}:{mode}"]), *settings.volumes]


def _model_folder(path: str) -> str:
    """The parts of a split GGUF lie beside it, and the files of a cached snapshot are links into its repository."""
    if cached := re.match(r"(.*/models--[^/]+)/snapshots/", path):
        return cached[1]
    parent = str(PurePosixPath(path).parent)
    return parent if path.lower().endswith(".gguf") and parent != "/" else path


def _each(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
