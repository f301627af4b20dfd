"""An `image` runtime as commands for Podman or Docker. The client stays attached, as the unit's main process."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from hostctl.engines import engine_of
from hostctl.engines.api_keys import key_file
from hostctl.engines.base import InvalidKey
from hostctl.engines.models import hf_home
from hostctl.engines.runtimes import container_engine, gpu_vendors, place_name
from hostctl.inventory.model.fleet import Container, Host, Runtime, Service

DEFAULT_SHM_MIB = 16384
STOP_TIMEOUT_S = 30
PINNING_VARIABLES = {"nvidia": ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES"), "amd": ("ROCR_VISIBLE_DEVICES",)}
BUILT_IN_NETWORK = re.compile(r"host|none|bridge|default|private|pasta|slirp4netns|.*:.*")
COMMON_OPTIONS = ("--rm", "--pull", "never", "--no-healthcheck")

# In these scripts $0 is podman or docker, and $1 is a name. They are quiet, so that a unit's last lines are the
# engine's. The network is inspected again at the end, since two units may create it at once.
CREATE_NETWORK = (
    '{ "$0" network inspect "$1" 2>&1 || "$0" network create "$1" || "$0" network inspect "$1"; } >/dev/null'
)
# Docker removes a stopped container in the background, and until then refuses both its name and a second removal.
REMOVE = (
    'for _ in $(seq 50); do "$0" container inspect "$1" >/dev/null 2>&1 || exit 0; '
    '"$0" rm --force --volumes "$1" >/dev/null || sleep 0.2; done; exit 1'
)
# These options would undo what the unit relies on. Each comes with the key to use in its place, if there is one.
WRITTEN_OPTIONS = {
    **dict.fromkeys(("-d", "--detach", "--restart", "--name", "--rm", "--pull"), ""),
    **dict.fromkeys(("--network", "--net"), "container.network"),
    "--entrypoint": "container.entrypoint",
    "--gpus": "gpus",
}


def container_name(service: Service) -> str:
    """Return the container's name. It has a prefix, since the user may have a container named like the service."""
    if re.fullmatch(r"[\w.-]+", service.name):
        return f"hostctl-{service.name}"
    return f"hostctl-{place_name(service.name, service.name)}"


def run_options(service: Service, host: Host, env: dict[str, str], secret_names: Iterable[str]) -> list[str]:
    """Return the words between `run` and the image."""
    options = [*COMMON_OPTIONS, "--name", container_name(service), "--label", f"hostctl.unit={service.name}.service"]
    if _client(service) == "podman":
        # Its processes join the unit's cgroup, and its output reaches the journal once.
        options += ["--cgroups", "split", "--log-driver", "none"]
    options += device_options(service)
    options += _network_options(service)
    options += _memory_options(service)
    options += _repeat("--volume", _volumes(service, host))
    # `--env NAME` hands on a variable of the unit's without showing its value.
    for vendor in gpu_vendors(service.gpus):
        options += _repeat("--env", PINNING_VARIABLES[vendor])
    options += _repeat("--env", secret_names)
    options += _process_options(service, env)
    return [*options, *_settings(service).run_args]


def flag_probe_options(service: Service, host: Host, env: dict[str, str]) -> list[str]:
    """Return the options of a run that only reads flags: with the service's files and drivers, and no network."""
    options = [*COMMON_OPTIONS, "--network", "none"]
    options += device_options(service)
    options += _repeat("--volume", _volumes(service, host))
    return options + _process_options(service, env)


def lifecycle(service: Service) -> dict[str, list[list[str]]]:
    """Return the commands that run `before` the container, that `stop` it, and that run `after` it.

    Ending the client leaves its container running, so each stop removes it by name.
    """
    client = _client(service)
    name = container_name(service)
    remove = ["/bin/sh", "-c", REMOVE, client, name]
    before = [remove]
    if network := _own_network(service):
        before.append(["/bin/sh", "-c", CREATE_NETWORK, client, network])
    return {"before": before, "stop": [stop_command(client, name, STOP_TIMEOUT_S)], "after": [remove]}


def stop_command(client: str, name: str, timeout_s: int) -> list[str]:
    """Return the command that sends a container SIGTERM, and kills it after the time-out."""
    return ["/bin/sh", "-c", f'"$0" stop -t {timeout_s} "$1" >/dev/null 2>&1', client, name]


def invalid_container_keys(service: Service) -> Iterator[InvalidKey]:
    runtime = service.runtime
    if runtime is None:
        return
    if not runtime.image:
        if service.container:
            yield InvalidKey("container", f"has no effect, since the runtime {runtime.name} is not an image; remove it")
        return
    for word in _settings(service).run_args:
        option = word.partition("=")[0]
        if option in WRITTEN_OPTIONS:
            key = WRITTEN_OPTIONS[option]
            remedy = f"set {key} instead" if key else "remove it"
            yield InvalidKey("container", f"hostctl decides {option} itself; {remedy}")
    if service.model and ":" in (service.model.path or ""):
        yield InvalidKey("model", "a path with a colon cannot be mounted in a container; link to it from a plainer one")
    if _settings(service).network == "none" and service.port is not None:
        yield InvalidKey("container", "with no network, nothing can reach its port; remove network")
    if _settings(service).port and (service.uses_host_network or not service.is_published):
        yield InvalidKey("container", "its port is only for a container that publishes another; set the service's port")
    if not runtime.pass_args:
        yield from _keys_that_need_arguments(service, runtime)


def _keys_that_need_arguments(service: Service, runtime: Runtime) -> Iterator[InvalidKey]:
    message = f"cannot reach the engine, since the runtime {runtime.name} has pass_args: false; use env"
    if service.args:
        yield InvalidKey("args", message)
    if service.pipeline:
        yield InvalidKey("pipeline", message)
    if key_file(service):
        yield InvalidKey("api_key", message)


def _client(service: Service) -> str:
    assert service.runtime is not None
    return container_engine(service.runtime)


def _settings(service: Service) -> Container:
    return service.container or Container()


def device_options(service: Service) -> list[str]:
    """Return the options that pass every card of the vendor. The host narrows them at each start."""
    options = []
    for vendor in gpu_vendors(service.gpus):
        if vendor == "amd":
            options += ["--device", "/dev/kfd", "--device", "/dev/dri"]
        elif _client(service) == "docker":
            options += ["--gpus", "all"]
        else:
            options += ["--device", "nvidia.com/gpu=all"]
    return options


def _network_options(service: Service) -> list[str]:
    if service.uses_host_network:
        return ["--network", "host"]
    settings = _settings(service)
    options = []
    if settings.network:
        options += ["--network", settings.network]
    if _own_network(service):
        options += ["--network-alias", service.name]
    if settings.publish and service.port is not None:
        listen = f"[{service.listen}]" if ":" in service.listen else service.listen
        options += ["--publish", f"{listen}:{service.port}:{service.inner_port}"]
    return options


def _own_network(service: Service) -> str | None:
    """Return the name of its network, if that is one which has to be created."""
    network = _settings(service).network
    return None if BUILT_IN_NETWORK.fullmatch(network or "default") else network


def _memory_options(service: Service) -> list[str]:
    settings = _settings(service)
    options = []
    if settings.ipc:
        options += ["--ipc", settings.ipc]
    if settings.ipc == "host":
        # The host's /dev/shm has its own size, and Podman refuses to be given another.
        return options
    if settings.shm_size:
        options += ["--shm-size", f"{settings.shm_size}m"]
    elif engine_of(service).shares_memory:
        options += ["--shm-size", f"{DEFAULT_SHM_MIB}m"]
    return options


def _process_options(service: Service, env: dict[str, str]) -> list[str]:
    options = _repeat("--env", [f"{name}={value}" for name, value in env.items()])
    if service.user:
        options += ["--user", service.user]
    entrypoint = _settings(service).entrypoint
    if entrypoint is not None:
        options += ["--entrypoint", entrypoint]
    return options


def _volumes(service: Service, host: Host) -> list[str]:
    """Return the user's volumes, and the model at the same path as on the host unless one of them is there."""
    volumes = list(_settings(service).volumes)
    if service.model is None:
        return volumes
    if service.model.path:
        folder = _model_folder(service.model.path)
        mode = "ro"
    else:
        folder = hf_home(host, service.model)
        mode = "rw"
    targets = {PurePosixPath(volume.split(":")[1]) for volume in volumes if ":" in volume}
    if PurePosixPath(folder) in targets:
        return volumes
    return [f"{folder}:{folder}:{mode}", *volumes]


def _model_folder(path: str) -> str:
    """Return what to mount for a model.

    The parts of a split GGUF lie beside it, and the files of a cached snapshot are links into its repository.
    """
    if cached := re.match(r"(.*/models--[^/]+)/snapshots/", path):
        return cached[1]
    parent = str(PurePosixPath(path).parent)
    return parent if path.lower().endswith(".gguf") and parent != "/" else path


def _repeat(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]
