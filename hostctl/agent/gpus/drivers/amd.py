"""AMD cards: what the host's amdsmi says, with the kernel's own files where that is missing or blind."""

from dataclasses import replace

from hostctl.agent.gpus.drivers import amd_kernel, amd_smi
from hostctl.agent.gpus.drivers.common import Card, NoDriver, VendorReading, read_holder, largest_first

_FROM_AMDSMI = ("model", "uuid", "arch", "total_mib", "used_mib", "temperature_c", "power_w")


def read() -> VendorReading:
    cards = {card.pci: card for card in amd_kernel.read_cards()}
    # Opening amdsmi wakes every card, and the kernel's files wake none.
    reports = [] if amd_kernel.any_suspended() else amd_smi.read_reports()
    compute = amd_kernel.compute_clients()
    for report in reports:
        known = cards.get(report.card.pci, report.card)
        figures = {key: value for key in _FROM_AMDSMI if (value := getattr(report.card, key)) is not None}
        cards[known.pci] = replace(known, **figures)
    if not cards:
        raise NoDriver("no card uses the amdgpu driver. See `dmesg`.")
    listed = {report.card.pci: report.clients for report in reports}
    drawing = amd_kernel.drm_clients()
    return VendorReading(
        tuple(
            _completed(card, listed.get(pci, {}), compute.get(pci, {}), drawing.get(pci, {}))
            for pci, card in cards.items()
        )
    )


def _completed(card: Card, listed: dict[int, int], compute: dict[int, int], drawing: dict[int, int]) -> Card:
    """The three sources count the same memory, and each misses some clients: the largest figure is the true one."""
    sources = (listed, compute, drawing)
    memory = {pid: max(each.get(pid, 0) for each in sources) for source in sources for pid in source}
    holders = [
        read_holder(pid, used, compute=pid in compute or pid not in drawing) for pid, used in memory.items() if used > 0
    ]
    card = replace(card, holders=largest_first(holders))
    if card.total_mib is None or card.used_mib is None:
        return replace(card, problem="the amdgpu driver reports no memory figures. See `dmesg`; it may need a reboot.")
    return replace(card, available_mib=card.total_mib - card.used_mib)
