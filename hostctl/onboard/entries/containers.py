"""The options of `docker run` become a service's `container`."""

import posixpath
import re
from typing import Any

from hostctl.engines import engine_named
from hostctl.engines.containers import BUILT_IN_NETWORK
from hostctl.onboard.entries.devices import passes_a_gpu
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.container import image_entrypoint, published
from hostctl.onboard.parsers.found import Container, Found

# How a container is started and removed is hostctl's business.
_LIFECYCLE = {
    "attach", "cgroups", "cidfile", "conmon-pidfile", "detach", "interactive", "no-healthcheck", "quiet", "replace",
    "rm", "sdnotify", "sig-proxy", "tty",
}  # fmt: skip
_REPLACED = re.compile(r"name|pull|restart|health-.*")
_KEYS = {"network", "ipc", "shm-size", "volume"}
_UNITS = {"k": "KiB", "m": "MiB", "g": "GiB"}


def settings(found: Found, container: Container, draft: Draft) -> dict[str, Any]:
    mapping = published(found)
    networks = container.values("network")
    size = re.fullmatch(r"([\d.]+) ?([kmg])i?b?", "".join(container.values("shm-size")[-1:]).lower())
    if replaced := dict.fromkeys(f"--{name}" for name, _ in container.options if _REPLACED.fullmatch(name)):
        draft.warnings.append(f"not carried over: {', '.join(replaced)}; hostctl names, checks and restarts containers")
    run_args = [
        f"--{name}" if value is None else f"--{name}={value}"
        for name, value in container.options
        if name not in _LIFECYCLE | _KEYS
        and not _REPLACED.fullmatch(name)
        and not passes_a_gpu(name, value)
        and not (name == "publish" and mapping and value == mapping.spec)
    ]
    if mapping and re.search(r"\d-\d", mapping.spec):
        draft.guesses.append(f"not carried over: the other ports of {mapping.spec}")
    if networks and not BUILT_IN_NETWORK.fullmatch(networks[0]):
        # Its neighbours on that network know it by its old name.
        run_args += [f"--network-alias={name}" for name in container.values("name") if name != draft.name]
    draft.guesses += [f"not carried over: its further network {network}" for network in networks[1:]]
    run_args += [f"--shm-size={value}" for value in container.values("shm-size")[-1:] if not size]
    keys = {
        "network": next(iter(networks), None),
        "ipc": "".join(container.values("ipc")[-1:]),
        "shm_size": size and f"{size[1]} {_UNITS[size[2]]}",
        "volumes": [_volume(volume, draft) for volume in container.values("volume")],
        "entrypoint": _entrypoint(found, container, as_command=not draft.model),
        "run_args": run_args,
    }
    unpublished = {"publish": False} if not mapping and "host" not in networks else {}
    return {key: value for key, value in keys.items() if value} | unpublished


def words_of_entrypoint(found: Found) -> int:
    """How many words of the program an entry need not repeat among its arguments."""
    return len(_images_own(found)) or 1


def _images_own(found: Found) -> tuple[str, ...]:
    words = (image_entrypoint(found.container.image) if found.container else None) or ()
    return words if found.program[: len(words)] == words else ()


def _entrypoint(found: Found, container: Container, *, as_command: bool) -> str | None:
    """The program, where neither the image nor hostctl starts it unasked."""
    usual = () if as_command else tuple(engine_named(found.engine).subcommand(None))
    if not found.program or _images_own(found) or (found.program == usual and container.entrypoint is None):
        return None
    return found.program[0]


def _volume(volume: str, draft: Draft) -> str:
    if volume.startswith(("~", ".")):
        draft.guesses.append(f"the volume {volume} needs a full path on the host")
    return volume


def host_path(path: str, container: Container) -> str | None:
    """Where a path inside the container lies on the host. None if it is in the image, or in a named volume."""
    path = posixpath.normpath(posixpath.join("/", *container.values("workdir")[-1:], path))
    mounts = [tuple(volume.split(":")[:2]) for volume in container.values("volume") if ":" in volume]
    for mount in container.values("mount"):
        keys = dict(part.partition("=")[::2] for part in mount.split(","))
        target = keys.get("target") or keys.get("destination") or keys.get("dst", "")
        mounts.append((keys.get("source") or keys.get("src", ""), target))
    for source, target in sorted(mounts, key=lambda mount: -len(mount[1])):
        if f"{path}/".startswith(f"{target.rstrip('/')}/"):
            is_named_volume = re.fullmatch(r"[\w.-]*", source) and not source.startswith(".")
            return None if is_named_volume else source.rstrip("/") + path.removeprefix(target.rstrip("/"))
    return None
