"""A host's cards and mounts, as the inventory declares them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase
from typing import Any

Card = Mapping[str, Any]

# No driver says which cards are built into the CPU. Strix Halo's gfx1151 is one too, but people buy it to run models.
_INTEGRATED = {
    "gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx1150", "gfx1152",
    "gfx1153",
}  # fmt: skip
_LARGEST_CARVE_OUT_MIB = 2048
_NOT_PART_OF_A_NAME = re.compile(
    r"\b(nvidia|amd|geforce|radeon|tesla|quadro|instinct|ai|pro|graphics|generation|workstation|edition|laptop|gpu"
    r"|blackwell|pcie|sxm\d*|hbm\w*|\d+ ?gb)\b|[^a-z0-9]"
)
_SYSTEM_MOUNTS = re.compile(r"|/usr|/var|/etc|/tmp|/(boot|dev|proc|run|sys|snap)(/.*)?")


def is_integrated(card: Card) -> bool:
    if card["vendor"] != "amd":
        return False
    is_small = (card["total_mib"] or _LARGEST_CARVE_OUT_MIB + 1) <= _LARGEST_CARVE_OUT_MIB
    return card["arch"] in _INTEGRATED or (is_small and card["arch"] != "gfx1151")


def named_cards(cards: Sequence[Card]) -> dict[str, Card]:
    """Names like rtx3090, or r9700-a and r9700-b."""
    stems = [_NOT_PART_OF_A_NAME.sub("", (card["model"] or "").lower()) or card["arch"] or "gpu" for card in cards]
    stems = [stem if stem[0].isalpha() else f"gpu{stem}" for stem in stems]
    return {
        stem + f"-{ascii_lowercase[stems[:at].count(stem)]}" * (stems.count(stem) > 1): card
        for at, (stem, card) in enumerate(zip(stems, cards, strict=True))
    }


def gpu_entry(card: Card) -> dict[str, Any]:
    mib = card["total_mib"]
    entry = {
        "vendor": card["vendor"],
        "model": card["model"],
        "arch": card["arch"],
        "memory": mib and (f"{mib} MiB" if mib % 1024 else f"{mib // 1024} GiB"),
        "unified": card["unified"],
        "pci": card["pci"],
        # AMD's tools disagree about a card's UUID.
        "uuid": card["uuid"] if card["vendor"] == "nvidia" else None,
    }
    return {key: value for key, value in entry.items() if value}


def mounts_under(paths: Iterable[str], mount_points: Iterable[str]) -> list[str]:
    """The disks that these paths lie on, other than the system's own."""
    points = sorted(mount_points, key=len, reverse=True)
    used = {next((point for point in points if f"{path}/".startswith(f"{point}/")), "") for path in paths}
    return sorted(point for point in used if not _SYSTEM_MOUNTS.fullmatch(point))
