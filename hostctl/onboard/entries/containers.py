"""The options of `docker run` become a service's `container`."""

import posixpath
import re
from typing import Any

from hostctl.engines import engine_named
from hostctl.engines.containers import BUILT_IN_NETWORK
from hostctl.engines.recognition import known_image
from hostctl.onboard.entries.devices import passes_a_gpu
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.container import PortMapping, engine_mapping, has_own_network
from hostctl.onboard.parsers.imported import ImportedService, SourceContainer

# How a container is started and removed is hostctl's business.
_LIFECYCLE = {
    "attach", "cgroups", "cidfile", "conmon-pidfile", "detach", "interactive", "no-healthcheck", "quiet", "replace",
    "rm", "sdnotify", "sig-proxy", "tty",
}  # fmt: skip
_REPLACED = re.compile(r"name|pull|restart|health-.*")
_HAVE_OWN_KEYS = {"network", "ipc", "shm-size", "volume", "network-alias"}
_SIZE_UNITS = {"k": "KiB", "m": "MiB", "g": "GiB"}


def container_entry(service: ImportedService, container: SourceContainer, draft: Draft) -> dict[str, Any]:
    """Return the value of the key `container`, and note in the draft what it leaves out."""
    mapping = engine_mapping(service)
    networks = container.values("network")
    _note_losses(container, mapping, draft)

    run_args = _other_options(container, mapping)
    if networks and not BUILT_IN_NETWORK.fullmatch(networks[0]):
        # Its neighbours on that network know it by its old names.
        aliases = dict.fromkeys([*container.values("network-alias"), *container.values("name")])
        run_args += [f"--network-alias={alias}" for alias in aliases if alias != draft.name]
    shm_size = None
    if sizes := container.values("shm-size"):
        shm_size = _as_size(sizes[-1])
        if shm_size is None:
            run_args.append(f"--shm-size={sizes[-1]}")

    keys = {
        "network": networks[0] if networks else None,
        "port": draft.inner_port,
        "ipc": _last_value(container, "ipc"),
        "shm_size": shm_size,
        "volumes": container.values("volume"),
        "entrypoint": _entrypoint(service, container, as_command=not draft.model),
        "run_args": run_args,
    }
    entry: dict[str, Any] = {key: value for key, value in keys.items() if value}
    if mapping is None and has_own_network(service):
        entry["publish"] = False
    return entry


def words_after_entrypoint(service: ImportedService) -> tuple[str, ...]:
    """Return the words of the program that a `command` has to repeat among its arguments."""
    return service.program[len(_own_entrypoint(service)) or 1 :]


def host_path(path: str, container: SourceContainer) -> str | None:
    """Return where a path inside the container lies on the host, or None if it is in the image or a named volume."""
    found = _find_mount(path, container)
    if found is None:
        return None
    source, rest = found
    is_named_volume = re.fullmatch(r"[\w.-]*", source) and not source.startswith(".")
    return None if is_named_volume else source.rstrip("/") + rest


def is_mounted(path: str, container: SourceContainer) -> bool:
    return _find_mount(path, container) is not None


def has_neighbours(service: ImportedService) -> bool:
    """Whether other containers may reach it by name, at the port that it listens on inside."""
    networks = service.container.values("network") if service.container else []
    return any(not BUILT_IN_NETWORK.fullmatch(network) for network in networks)


def _find_mount(path: str, container: SourceContainer) -> tuple[str, str] | None:
    """Return the source of the mount that holds a path, and the rest of the path below it."""
    path = posixpath.normpath(posixpath.join("/", _last_value(container, "workdir"), path))
    deepest_first = sorted(_mounts(container), key=lambda mount: len(mount[1]), reverse=True)
    for source, target in deepest_first:
        if f"{path}/".startswith(f"{target.rstrip('/')}/"):
            return source, path.removeprefix(target.rstrip("/"))
    return None


def _mounts(container: SourceContainer) -> list[tuple[str, str]]:
    """Return the source and the target of each --volume and --mount."""
    mounts = []
    for volume in container.values("volume"):
        parts = volume.split(":")
        if len(parts) > 1:
            mounts.append((parts[0], parts[1]))
    for mount in container.values("mount"):
        keys = {}
        for part in mount.split(","):
            key, _, value = part.partition("=")
            keys[key] = value
        source = keys.get("source") or keys.get("src", "")
        target = keys.get("target") or keys.get("destination") or keys.get("dst", "")
        mounts.append((source, target))
    return mounts


def _note_losses(container: SourceContainer, mapping: PortMapping | None, draft: Draft) -> None:
    if replaced := dict.fromkeys(f"--{name}" for name, _ in container.options if _REPLACED.fullmatch(name)):
        draft.warnings.append(f"not carried over: {', '.join(replaced)}; hostctl names, checks and restarts containers")
    if mapping and re.search(r"\d-\d", mapping.spec):
        draft.refuse(f"not carried over: the other ports of {mapping.spec}; publish each on its own")
    for network in container.values("network")[1:]:
        draft.refuse(f"not carried over: its further network {network}; put its neighbours on one network")
    for source, _ in _mounts(container):
        if source.startswith(("~", ".")):
            draft.refuse(f"the volume {source} needs a full path on the host")


def _other_options(container: SourceContainer, mapping: PortMapping | None) -> list[str]:
    """Return the options that hostctl neither writes itself nor has a key for."""
    words = []
    for name, value in container.options:
        if name in _LIFECYCLE or name in _HAVE_OWN_KEYS or _REPLACED.fullmatch(name) or passes_a_gpu(name, value):
            continue
        if name == "publish" and mapping and value == mapping.spec:
            continue
        words.append(f"--{name}" if value is None else f"--{name}={value}")
    return words


def _last_value(container: SourceContainer, option: str) -> str:
    values = container.values(option)
    return values[-1] if values else ""


def _as_size(value: str) -> str | None:
    match = re.fullmatch(r"([\d.]+) ?([kmg])i?b?", value.lower())
    return f"{match[1]} {_SIZE_UNITS[match[2]]}" if match else None


def _own_entrypoint(service: ImportedService) -> tuple[str, ...]:
    """Return the entrypoint of a well-known image, if that is what starts the service."""
    known = known_image(service.container.image) if service.container else None
    if known and service.program[: len(known.entrypoint)] == known.entrypoint:
        return known.entrypoint
    return ()


def _entrypoint(service: ImportedService, container: SourceContainer, *, as_command: bool) -> str | None:
    """Return the program, unless the image or hostctl starts it unasked."""
    if not service.program or _own_entrypoint(service):
        return None
    usual = () if as_command else tuple(engine_named(service.engine).subcommand(None))
    if service.program == usual and container.entrypoint is None:
        return None
    return service.program[0]
