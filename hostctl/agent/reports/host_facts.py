"""What the wiki collects from a host: its events, and the facts about it that seldom change."""

import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.gpus.drivers import Card, find_card, read_cards
from hostctl.agent.handlers import handles
from hostctl.agent.messages.collect import COLLECT, CardFacts, CollectReply, CollectRequest, Hardware, Volume
from hostctl.agent.messages.service import GpuSpec
from hostctl.agent.reports.event_log import read_piece
from hostctl.agent.state.events import settle_provisional_events
from hostctl.agent.system.owners import owner_of

MIB = 1 << 20
GIB = 1 << 30
TIB = 1 << 40
# Asking a file system on the network can hang, and a ZFS dataset reports what is left in its pool as its size.
UNSIZED_FILESYSTEMS = ("nfs", "cifs", "smb", "ceph", "fuse", "autofs", "zfs")


@handles(COLLECT)
def collect(context: Context, request: CollectRequest) -> CollectReply:
    settle_provisional_events(context.paths)
    piece = read_piece(context.paths.events, request.after)
    if not piece.is_last:
        return piece
    hardware = Hardware(
        system=f"{_system_name()}, {platform.machine()}",
        cpu=_cpu(),
        memory=_format_size(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")),
        gpus=describe_gpus(request.gpus),
        storage=_volumes(["/", *request.paths]),
    )
    return replace(piece, hardware=hardware)


def _system_name() -> str:
    try:
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        return platform.system()


def _cpu() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return ", ".join([*models[:1], f"{os.cpu_count()} threads"])


def _format_size(size: int) -> str:
    """Return a coarse figure, since a kernel upgrade or a snapshot moves the exact one."""
    if size >= TIB:
        return f"{size / TIB:.1f} TiB"
    if size >= GIB:
        return f"{size / GIB:.0f} GiB"
    return f"{size // MIB} MiB"


def describe_gpus(declared: Sequence[GpuSpec]) -> tuple[CardFacts, ...] | None:
    """Describe every card of the host, declared or not. Return None if a driver could not be read."""
    reading = read_cards([gpu.vendor for gpu in declared], discover=True)
    if reading.problems or any(card.problem for card in reading.cards):
        return None
    names_by_pci = {}
    for gpu in declared:
        card = find_card(gpu, reading.cards)
        if card:
            names_by_pci[card.pci] = gpu.name
    return tuple(_describe_card(card, names_by_pci.get(card.pci)) for card in reading.cards)


def _describe_card(card: Card, name: str | None) -> CardFacts:
    owners = [owner_of(holder.pid) for holder in card.holders]
    labels = {owner.unit or owner.container_name for owner in owners}
    return CardFacts(
        name=name,
        model=card.model,
        pci=card.pci,
        memory=_format_size(card.total_mib * MIB) if card.total_mib else None,
        driver=_nvidia_driver() if card.vendor == "nvidia" else _amd_driver(),
        holders=tuple(sorted(label for label in labels if label)),
    )


def _nvidia_driver() -> str | None:
    import pynvml

    try:
        return f"NVIDIA {pynvml.nvmlSystemGetDriverVersion()}"
    except pynvml.NVMLError:
        return None


def _amd_driver() -> str:
    version = _first_line("/sys/module/amdgpu/version") or f"of Linux {platform.release()}"
    rocm = _first_line("/opt/rocm/.info/version")
    return f"amdgpu {version}, ROCm {rocm}" if rocm else f"amdgpu {version}"


def _first_line(path: str) -> str | None:
    try:
        return Path(path).read_text().partition("\n")[0].strip()
    except OSError:
        return None


def _volumes(paths: list[str]) -> tuple[Volume, ...]:
    """Return the file systems that hold these paths."""
    filesystems = {}
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        _, mount, filesystem, *_ = line.split()
        filesystems[mount.replace("\\040", " ")] = filesystem
    used = set()
    for path in paths:
        above = [mount for mount in filesystems if Path(path).is_relative_to(mount)]
        used.add(max(above, key=len, default="/"))
    return tuple(_describe_volume(mount, filesystems.get(mount, "unknown")) for mount in sorted(used))


def _describe_volume(mount: str, filesystem: str) -> Volume:
    size = "unknown"
    if not filesystem.startswith(UNSIZED_FILESYSTEMS):
        with suppress(OSError):
            status = os.statvfs(mount)
            size = _format_size(status.f_blocks * status.f_frsize)
    return Volume(mount, filesystem, size)
