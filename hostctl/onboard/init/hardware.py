"""A host's cards and mounts, as the inventory declares them."""

import re
from collections.abc import Collection, Iterable, Sequence
from string import ascii_lowercase
from typing import Any

from hostctl.agent.messages.discover import DiscoveredCard

# No driver says which cards are built into the CPU.
_INTEGRATED = {
    "gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx1150", "gfx1152",
    "gfx1153",
}  # fmt: skip
# This one is too, but people buy it to run models.
_STRIX_HALO = "gfx1151"
_LARGEST_CARVE_OUT_MIB = 2048
_NOT_PART_OF_A_NAME = re.compile(
    r"\b(nvidia|amd|geforce|radeon|tesla|quadro|instinct|ai|pro|graphics|generation|workstation|edition|laptop|gpu"
    r"|blackwell|pcie|sxm\d*|hbm\w*|\d+ ?gb)\b|[^a-z0-9]"
)
_SYSTEM_MOUNTS = re.compile(r"/usr|/var|/etc|/tmp|/(boot|dev|proc|run|sys|snap)(/.*)?")


def is_integrated(card: DiscoveredCard) -> bool:
    if card.vendor != "amd" or card.arch == _STRIX_HALO:
        return False
    if card.arch in _INTEGRATED:
        return True
    return card.total_mib is not None and 0 < card.total_mib <= _LARGEST_CARVE_OUT_MIB


def name_cards(cards: Sequence[DiscoveredCard]) -> dict[str, DiscoveredCard]:
    """Return the cards under names like rtx3090, or r9700-a and r9700-b."""
    stems = [_name_stem(card) for card in cards]
    named = {}
    for position, card in enumerate(cards):
        name = stems[position]
        if stems.count(name) > 1:
            name += f"-{ascii_lowercase[stems[:position].count(name)]}"
        named[name] = card
    return named


def _name_stem(card: DiscoveredCard) -> str:
    stem = _NOT_PART_OF_A_NAME.sub("", (card.model or "").lower()) or card.arch or "gpu"
    return stem if stem[0].isalpha() else f"gpu{stem}"


def gpu_entry(card: DiscoveredCard) -> dict[str, Any]:
    """Return a card's entry in hostctl_gpus."""
    entry = {
        "vendor": card.vendor,
        "model": card.model,
        "arch": card.arch,
        "memory": _exact_size(card.total_mib) if card.total_mib else None,
        "unified": card.unified,
        "pci": card.pci,
        # AMD's tools disagree about a card's UUID.
        "uuid": card.uuid if card.vendor == "nvidia" else None,
    }
    return {key: value for key, value in entry.items() if value}


def _exact_size(mib: int) -> str:
    return f"{mib // 1024} GiB" if mib % 1024 == 0 else f"{mib} MiB"


def mounts_under(paths: Iterable[str], mount_points: Collection[str]) -> list[str]:
    """Return the disks that these paths lie on, other than the system's own."""
    used = set()
    for path in paths:
        above = [point for point in mount_points if f"{path}/".startswith(f"{point}/")]
        # The root's mount point is the empty text.
        innermost = max(above, key=len, default="")
        if innermost and not _SYSTEM_MOUNTS.fullmatch(innermost):
            used.add(innermost)
    return sorted(used)
