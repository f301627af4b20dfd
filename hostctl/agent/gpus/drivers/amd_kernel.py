"""What the amdgpu driver publishes in sysfs, KFD and fdinfo. None of it needs ROCm."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.drivers.common import MIB
from hostctl.agent.messages.cards import Card
from hostctl.agent.system import processes

SYS_CLASS = Path("/sys/class")
_UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

# Bytes, by PCI address and then by PID.
ClientMemory = dict[str | None, dict[int, int]]


class DrmClient(NamedTuple):
    pci: str
    id: str
    held_bytes: int


class MemoryPool(NamedTuple):
    total_mib: int
    free_mib: int


@frozen
class _KfdNode:
    """A card as the compute driver, KFD, knows it."""

    gpu_id: int
    ordinal: int
    arch: str | None
    uuid: str | None


def read_cards() -> list[Card]:
    nodes = _kfd_nodes()
    return [_read_card(pci, device, nodes.get(pci)) for pci, device in _devices().items()]


def read_pool(pci: str | None, name: str) -> MemoryPool | None:
    """Return a card's `vram`, or its `gtt`, which is the host's memory that it may map."""
    device = _devices().get(pci or "")
    if device is None:
        return None
    total = _integer(device / f"mem_info_{name}_total")
    used = _integer(device / f"mem_info_{name}_used")
    if total is None or used is None:
        return None
    return MemoryPool(total // MIB, max(0, total - used) // MIB)


def read_busy_percent(card: Card) -> int | None:
    """Return how much of the last moment the card spent at work. One that sleeps is not woken to be asked."""
    device = _devices().get(card.pci or "")
    if device is None or _is_suspended(device):
        return None
    return _integer(device / "gpu_busy_percent")


def any_suspended() -> bool:
    return any(map(_is_suspended, _devices().values()))


def compute_clients() -> ClientMemory:
    """Return the processes that compute through ROCm."""
    clients: ClientMemory = defaultdict(dict)
    folders = [folder for folder in (SYS_CLASS / "kfd/kfd/proc").glob("*") if folder.name.isdigit()]
    for pci, node in _kfd_nodes().items():
        for folder in folders:
            used = _integer(folder / f"vram_{node.gpu_id}")
            if used:
                clients[pci][int(folder.name)] = used
    return clients


def drm_clients(*, with_gtt: bool = False) -> ClientMemory:
    """Return all clients, with the Vulkan and desktop ones that ROCm does not list. Other users' need root."""
    clients: ClientMemory = defaultdict(dict)
    seen = set()
    # The youngest comes first, since a compositor or logind may hold a copy of its client's descriptor.
    for pid in sorted(processes.all_pids(), reverse=True):
        for descriptor in _drm_descriptors(pid):
            client = parse_fdinfo(processes.read_entry(pid, f"fdinfo/{descriptor}"), with_gtt=with_gtt)
            if client and (client.pci, client.id) not in seen:
                seen.add((client.pci, client.id))
                clients[client.pci][pid] = clients[client.pci].get(pid, 0) + client.held_bytes
    return clients


def parse_fdinfo(text: str, *, with_gtt: bool = False) -> DrmClient | None:
    """Return the client that a descriptor's fdinfo describes, or None if it has no memory to report."""
    fields = {}
    for line in text.splitlines():
        key, _, value = line.partition(":")
        fields[key] = value.strip()
    sizes = []
    for pool in ("vram", "gtt") if with_gtt else ("vram",):
        stated = fields.get(f"drm-resident-{pool}") or fields.get(f"drm-memory-{pool}", "")
        if size := re.fullmatch(r"(\d+) ?([KMG]iB|)", stated):
            sizes.append(int(size[1]) * _UNITS[size[2]])
    if not sizes or "drm-pdev" not in fields or "drm-client-id" not in fields:
        return None
    return DrmClient(fields["drm-pdev"], fields["drm-client-id"], sum(sizes))


def _drm_descriptors(pid: int) -> Iterator[str]:
    try:
        entries = list(os.scandir(f"{processes.PROC}/{pid}/fd"))
    except OSError:
        return
    for entry in entries:
        try:
            if os.readlink(entry).startswith("/dev/dri/"):  # noqa: PTH115 (thousands of calls; Path is much slower)
                yield entry.name
        except OSError:
            continue


def _devices() -> dict[str, Path]:
    """Return the sysfs folder of each card that amdgpu drives, by its PCI address."""
    cards = [card for card in (SYS_CLASS / "drm").glob("card*") if card.name.removeprefix("card").isdigit()]
    devices = [(card / "device").resolve() for card in cards]
    return {device.name: device for device in devices if (device / "mem_info_vram_total").exists()}


def _read_card(pci: str, device: Path, node: _KfdNode | None) -> Card:
    millidegrees = None
    microwatts = None
    sensors = next(device.glob("hwmon/hwmon*"), None)
    # Reading a sensor would wake a card that sleeps.
    if sensors and not _is_suspended(device):
        millidegrees = _integer(sensors / "temp1_input")
        microwatts = _integer(sensors / "power1_average") or _integer(sensors / "power1_input")
    return Card(
        "amd",
        pci,
        model=_text(device / "product_name") or None,
        arch=node.arch if node else None,
        total_mib=_scaled(_integer(device / "mem_info_vram_total"), MIB),
        used_mib=_scaled(_integer(device / "mem_info_vram_used"), MIB),
        temperature_c=_scaled(millidegrees, 1000),
        power_w=_scaled(microwatts, 1_000_000),
        rocm_uuid=node.uuid if node else None,
        rocm_ordinal=node.ordinal if node else None,
    )


def _kfd_nodes() -> dict[str, _KfdNode]:
    nodes: dict[str, _KfdNode] = {}
    for folder in sorted((SYS_CLASS / "kfd/kfd/topology/nodes").glob("[0-9]*"), key=lambda each: int(each.name)):
        values = {key: int(value) for key, value in re.findall(r"(\w+) (\d+)", _text(folder / "properties"))}
        gpu_id = _integer(folder / "gpu_id")
        if not gpu_id or "location_id" not in values:
            continue  # This node is a CPU.
        pci = _pci_address(values.get("domain", 0), values["location_id"])
        unique_id = values.get("unique_id")
        uuid = f"GPU-{unique_id:016x}" if unique_id else None
        nodes[pci] = _KfdNode(gpu_id, len(nodes), _architecture(values.get("gfx_target_version")), uuid)
    return nodes


def _pci_address(domain: int, location_id: int) -> str:
    bus = location_id >> 8
    slot = (location_id >> 3) & 0x1F
    function = location_id & 0x7
    return f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"


def _architecture(target_version: int | None) -> str | None:
    """Return gfx1201 for 120001, and gfx90a for 90010."""
    if not target_version:
        return None
    major, rest = divmod(target_version, 10000)
    minor, stepping = divmod(rest, 100)
    return f"gfx{major}{minor:x}{stepping:x}"


def _is_suspended(device: Path) -> bool:
    return _text(device / "power/runtime_status") == "suspended"


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _integer(path: Path) -> int | None:
    text = _text(path)
    return int(text) if text.isdigit() else None


def _scaled(value: int | None, unit: int) -> int | None:
    return None if value is None else value // unit
