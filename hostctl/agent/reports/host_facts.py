"""What the wiki collects from a host: its events, and the facts about it that seldom change."""

import json
import os
import platform
from contextlib import suppress
from pathlib import Path

from hostctl.agent.errors import Unknown
from hostctl.agent.gpus.drivers import Card, find_card, read_cards
from hostctl.agent.protocol import Json
from hostctl.agent.state.events import EVENTS
from hostctl.agent.system.owners import owner_of

HARDWARE_VERSION = 1
GIB = 1 << 30
NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "ceph", "fuse")


def collect(request: Json) -> Json:
    """`gpus` are the declared cards, and `paths` the places where models are kept."""
    hardware = {
        "version": HARDWARE_VERSION,
        "system": f"{_system_name()}, {platform.machine()}",
        "cpu": _cpu(),
        "memory": _size(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")),
        "gpus": describe_gpus(request["gpus"]),
        "storage": _storage(["/", *request["paths"]]),
    }
    return {"events": _events(), "hardware": hardware}


def _events() -> list[Json]:
    try:
        lines = EVENTS.read_bytes().splitlines()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise Unknown(f"{EVENTS} could not be read: {error.strerror}. If sudo needs a password, add -K.") from None
    events = []
    for line in lines:
        with suppress(ValueError):  # A line that a power cut tore.
            events.append(json.loads(line))
    return [event for event in events if isinstance(event, dict) and "id" in event]


def _system_name() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()


def _cpu() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return ", ".join([*models[:1], f"{os.cpu_count()} threads"])


def _size(size: int) -> str:
    """Coarse, since a kernel upgrade or a snapshot moves the exact figure."""
    if size >= 1024 * GIB:
        return f"{size / 1024 / GIB:.1f} TiB"
    return f"{size / GIB:.0f} GiB" if size >= GIB else f"{size >> 20} MiB"


def describe_gpus(declared: list[Json]) -> list[Json] | None:
    """None where a driver could not be read."""
    reading = read_cards([gpu["vendor"] for gpu in declared], discover=True)
    if reading.problems or any(card.problem for card in reading.cards):
        return None
    named = {card.pci: (gpu["name"], card) for gpu in declared if (card := find_card(gpu, reading.cards))}
    return [_describe(*named.get(card.pci, (None, card))) for card in reading.cards]


def _describe(name: str | None, card: Card) -> Json:
    owners = [owner_of(holder.pid) for holder in card.holders]
    return {
        "name": name,
        "model": card.model,
        "pci": card.pci,
        "memory": _size(card.total_mib << 20) if card.total_mib else None,
        "driver": _driver(card.vendor),
        "holders": sorted({label for owner in owners if (label := owner.unit or owner.container_name)}),
    }


def _driver(vendor: str) -> str | None:
    if vendor == "nvidia":
        import pynvml

        with suppress(pynvml.NVMLError):
            return f"NVIDIA {pynvml.nvmlSystemGetDriverVersion()}"
        return None
    driver = f"amdgpu {_first_line('/sys/module/amdgpu/version') or 'of Linux ' + platform.release()}"
    rocm = _first_line("/opt/rocm/.info/version")
    return f"{driver}, ROCm {rocm}" if rocm else driver


def _first_line(path: str) -> str | None:
    try:
        return Path(path).read_text().partition("\n")[0].strip()
    except OSError:
        return None


def _storage(paths: list[str]) -> list[Json]:
    """The file systems that hold these paths. One on the network is never asked its size, as that can hang."""
    rows = [line.split() for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines()]
    kinds = {row[1].replace("\\040", " "): row[2] for row in rows}
    used = {max((m for m in kinds if Path(path).is_relative_to(m)), key=len, default="/") for path in paths}
    volumes = []
    for mount in sorted(used):
        kind, size = kinds.get(mount, "unknown"), "unknown"
        # A pool's datasets report what is left as their size.
        if not kind.startswith((*NETWORK_FILESYSTEMS, "autofs", "zfs")):
            with suppress(OSError):
                status = os.statvfs(mount)
                size = _size(status.f_blocks * status.f_frsize)
        volumes.append({"mount": mount, "filesystem": kind, "size": size})
    return volumes
