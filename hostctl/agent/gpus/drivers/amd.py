"""AMD cards: what the host's amdsmi says, with the kernel's own files where that is missing or blind."""

from dataclasses import replace

from hostctl.agent.gpus.drivers import amd_kernel, amd_smi
from hostctl.agent.gpus.drivers.common import NoDriver, VendorReading, gpu_failure, largest_first, read_holder
from hostctl.agent.messages.cards import Card, Holder

_FROM_AMDSMI = ("model", "uuid", "arch", "total_mib", "used_mib", "temperature_c", "power_w")


def read() -> VendorReading:
    cards = {card.pci: card for card in amd_kernel.read_cards()}
    smi_clients = {}
    # Opening amdsmi wakes every card, and the kernel's files wake none.
    if not amd_kernel.any_suspended():
        for report in amd_smi.read_reports():
            pci = report.card.pci
            cards[pci] = _merge(cards.get(pci, report.card), report.card)
            smi_clients[pci] = report.clients
    if not cards:
        raise NoDriver(gpu_failure("no card uses the amdgpu driver", "See `dmesg`"))
    compute_clients = amd_kernel.compute_clients()
    drm_clients = amd_kernel.drm_clients()
    complete = []
    for pci, card in cards.items():
        holders = _read_holders(smi_clients.get(pci, {}), compute_clients.get(pci, {}), drm_clients.get(pci, {}))
        complete.append(_with_available_memory(replace(card, holders=holders)))
    return VendorReading(tuple(complete))


def _merge(from_kernel: Card, from_amdsmi: Card) -> Card:
    """Return the card with each figure from amdsmi, where amdsmi has it."""
    figures = {name: getattr(from_amdsmi, name) for name in _FROM_AMDSMI}
    return replace(from_kernel, **{name: value for name, value in figures.items() if value is not None})


def _read_holders(smi: dict[int, int], compute: dict[int, int], drm: dict[int, int]) -> tuple[Holder, ...]:
    """Return a card's holders, given each source's bytes by PID."""
    holders = []
    for pid in {*smi, *compute, *drm}:
        # The three sources count the same memory and each misses some, so the largest figure is the true one.
        used = max(smi.get(pid, 0), compute.get(pid, 0), drm.get(pid, 0))
        only_draws = pid in drm and pid not in compute
        if used > 0:
            holders.append(read_holder(pid, used, compute=not only_draws))
    return largest_first(holders)


def _with_available_memory(card: Card) -> Card:
    if card.total_mib is None or card.used_mib is None:
        problem = gpu_failure("the amdgpu driver reports no memory figures", "See `dmesg`; it may need a reboot")
        return replace(card, problem=problem)
    return replace(card, available_mib=card.total_mib - card.used_mib)
