"""AMD cards: their figures from the host's amdsmi where it has them, and their holders from the kernel's own files."""

from dataclasses import replace

from hostctl.agent.gpus.drivers import amd_kernel, amd_smi
from hostctl.agent.gpus.drivers.common import NoDriver, VendorReading, gpu_failure, largest_first, read_holder
from hostctl.agent.gpus.drivers.unified import with_host_memory
from hostctl.agent.messages.cards import Card, Holder

_FROM_AMDSMI = ("model", "uuid", "arch", "total_mib", "used_mib", "temperature_c", "power_w")
_STRIX_HALO = "gfx1151"


def read() -> VendorReading:
    cards = {card.pci: card for card in amd_kernel.read_cards()}
    # Opening amdsmi wakes every card, and the kernel's files wake none.
    if not amd_kernel.any_suspended():
        for card in amd_smi.read_cards():
            cards[card.pci] = _merge(cards.get(card.pci, card), card)
    if not cards:
        raise NoDriver(gpu_failure("no card uses the amdgpu driver", "See `dmesg`"))
    compute_clients = amd_kernel.compute_clients()
    drm_clients = amd_kernel.drm_clients()
    complete = []
    for pci, card in cards.items():
        holders = _read_holders(compute_clients.get(pci, {}), drm_clients.get(pci, {}))
        measured = _with_available_memory(replace(card, holders=holders))
        complete.append(as_unified(measured) if _computes_in_host_memory(card) else measured)
    return VendorReading(tuple(complete))


def as_unified(card: Card) -> Card:
    """Return an APU with the memory that it can really use: its carve-out, and the host's up to the limit on GTT."""
    vram = amd_kernel.read_pool(card.pci, "vram")
    gtt = amd_kernel.read_pool(card.pci, "gtt")
    if vram is None or gtt is None:
        problem = gpu_failure("the amdgpu driver reports no figures for its GTT memory", "See `dmesg`")
        return replace(card, unified=True, problem=card.problem or problem)
    host = with_host_memory(card)
    total = vram.total_mib + min(gtt.total_mib, host.total_mib or 0)
    available = vram.free_mib + min(gtt.free_mib, host.available_mib or 0)
    compute = amd_kernel.compute_clients().get(card.pci, {})
    holders = _read_holders(compute, amd_kernel.drm_clients(with_gtt=True).get(card.pci, {}))
    return replace(host, total_mib=total, used_mib=total - available, available_mib=available, holders=holders)


def _computes_in_host_memory(card: Card) -> bool:
    """Whether it is a Strix Halo with less carve-out than GTT. The kernel gives ROCm the larger of the two."""
    if card.arch != _STRIX_HALO:
        return False
    vram = amd_kernel.read_pool(card.pci, "vram")
    gtt = amd_kernel.read_pool(card.pci, "gtt")
    return vram is not None and gtt is not None and gtt.total_mib > vram.total_mib


def _merge(from_kernel: Card, from_amdsmi: Card) -> Card:
    """Return the card with each figure from amdsmi, where amdsmi has it."""
    figures = {name: getattr(from_amdsmi, name) for name in _FROM_AMDSMI}
    return replace(from_kernel, **{name: value for name, value in figures.items() if value is not None})


def _read_holders(compute: dict[int, int], drm: dict[int, int]) -> tuple[Holder, ...]:
    """Return a card's holders, given each source's bytes by PID."""
    holders = []
    for pid in {*compute, *drm}:
        # The two sources count the same memory and each misses some, so the larger figure is the true one.
        used = max(compute.get(pid, 0), drm.get(pid, 0))
        if used > 0:
            holders.append(read_holder(pid, used, compute=pid in compute))
    return largest_first(holders)


def _with_available_memory(card: Card) -> Card:
    if card.total_mib is None or card.used_mib is None:
        problem = gpu_failure("the amdgpu driver reports no memory figures", "See `dmesg`; it may need a reboot")
        return replace(card, problem=problem)
    return replace(card, available_mib=card.total_mib - card.used_mib)
