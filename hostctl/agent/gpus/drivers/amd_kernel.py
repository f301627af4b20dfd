"""What the amdgpu driver publishes in sysfs, KFD and fdinfo. None of it needs ROCm."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hostctl.agent.gpus.drivers.common import MIB, Card
from hostctl.agent.system import processes

SYS_CLASS = Path("/sys/class")
_UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}

Clients = dict[str | None, dict[int, int]]  # Bytes, by PCI address and then PID.


@dataclass(frozen=True)
class _KfdNode:
    gpu_id: int
    ordinal: int
    arch: str | None
    uuid: str | None


def read_cards() -> list[Card]:
    nodes = _kfd_nodes()
    return [_card(pci, device, nodes.get(pci)) for pci, device in _devices().items()]


def any_suspended() -> bool:
    return any(map(_is_suspended, _devices().values()))


def compute_clients() -> Clients:
    clients: Clients = defaultdict(dict)
    folders = [folder for folder in (SYS_CLASS / "kfd/kfd/proc").glob("*") if folder.name.isdigit()]
    for pci, node in _kfd_nodes().items():
        for folder in folders:
            if used := _integer(folder / f"vram_{node.gpu_id}"):
                clients[pci][int(folder.name)] = used
    return clients


def drm_clients() -> Clients:
    """Finds Vulkan and desktop clients, which ROCm does not list. Other users' processes need root."""
    clients: Clients = defaultdict(dict)
    seen = set()
    # The youngest first: a compositor or logind may hold a copy of its client's descriptor.
    for pid in sorted(processes.all_pids(), reverse=True):
        for descriptor in _drm_descriptors(pid):
            client = parse_fdinfo(processes.read_entry(pid, f"fdinfo/{descriptor}"))
            if client and client[:2] not in seen:
                seen.add(client[:2])
                pci, _, used = client
                clients[pci][pid] = clients[pci].get(pid, 0) + used
    return clients


def parse_fdinfo(text: str) -> tuple[str, str, int] | None:
    """The card's address, the client's id and its bytes of VRAM."""
    fields = {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}
    size = re.fullmatch(r"(\d+) ?([KMG]iB|)", fields.get("drm-resident-vram") or fields.get("drm-memory-vram", ""))
    if not size or "drm-pdev" not in fields or "drm-client-id" not in fields:
        return None
    return fields["drm-pdev"], fields["drm-client-id"], int(size[1]) * _UNITS[size[2]]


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
    cards = [card for card in (SYS_CLASS / "drm").glob("card*") if card.name[4:].isdigit()]
    devices = [(card / "device").resolve() for card in cards]
    return {device.name: device for device in devices if (device / "mem_info_vram_total").exists()}


def _card(pci: str, device: Path, node: _KfdNode | None) -> Card:
    sensors = None if _is_suspended(device) else next(device.glob("hwmon/hwmon*"), None)
    microwatts = (_integer(sensors / "power1_average") or _integer(sensors / "power1_input")) if sensors else None
    return Card(
        "amd",
        pci,
        model=_text(device / "product_name") or None,
        arch=node.arch if node else None,
        total_mib=_scaled(_integer(device / "mem_info_vram_total"), MIB),
        used_mib=_scaled(_integer(device / "mem_info_vram_used"), MIB),
        temperature_c=_scaled(_integer(sensors / "temp1_input"), 1000) if sensors else None,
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
            continue  # A CPU.
        place, target, unique = values["location_id"], values.get("gfx_target_version"), values.get("unique_id")
        pci = f"{values.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 0x1F:02x}.{place & 7}"
        arch = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}" if target else None
        nodes[pci] = _KfdNode(gpu_id, len(nodes), arch, f"GPU-{unique:016x}" if unique else None)
    return nodes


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
