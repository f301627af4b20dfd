"""Which of a host's cards an inventory entry means."""

from collections.abc import Iterable

from hostctl.agent.gpus.drivers.common import canonical_pci, gpu_failure
from hostctl.agent.gpus.drivers.reading import Reading
from hostctl.agent.gpus.drivers.unified import with_host_memory
from hostctl.agent.messages.cards import Card
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.service import GpuSpec


def find_card(spec: GpuSpec, cards: Iterable[Card]) -> Card | None:
    """Return the one card that matches: by UUID, by PCI address or by vendor and size, and never by index."""
    matches = _matching_cards(spec, cards)
    if len(matches) != 1:
        return None
    card = matches[0]
    if card.unified or not spec.unified:
        return card
    if card.vendor == "amd":
        from hostctl.agent.gpus.drivers.amd import as_unified  # Only a host with such a card needs the driver.

        return as_unified(card)
    return with_host_memory(card)


def why_missing(spec: GpuSpec, reading: Reading) -> Failure:
    """Say why `find_card` found nothing, and what to do about it."""
    if spec.vendor in reading.problems:
        return reading.problems[spec.vendor]
    present = ", ".join(f"{card.model or 'one'} at {card.pci}" for card in reading.cards if card.vendor == spec.vendor)
    if len(_matching_cards(spec, reading.cards)) > 1:
        return gpu_failure(f"several cards match ({present})", "Give it a `pci` in the inventory")
    wanted = f"{spec.vendor.upper()} card"
    if spec.uuid or spec.pci:
        wanted += f" {spec.uuid or spec.pci}"
    if present:
        return gpu_failure(f"the host has no {wanted}; it has {present}", "Correct the inventory")
    return gpu_failure(f"the host has no {wanted}", "See `dmesg`")


def _matching_cards(spec: GpuSpec, cards: Iterable[Card]) -> list[Card]:
    candidates = [card for card in cards if card.vendor == spec.vendor]
    if spec.uuid:
        by_uuid = [card for card in candidates if _has_uuid(card, spec.uuid)]
        if by_uuid or not spec.pci:
            return by_uuid
        # A card whose UUID cannot be read may still be told by its address.
        candidates = [card for card in candidates if not card.uuid]
    if spec.pci:
        return [card for card in candidates if card.pci == canonical_pci(spec.pci)]
    return [card for card in candidates if _has_plausible_size(card, spec, is_only_card=len(candidates) == 1)]


def _has_uuid(card: Card, uuid: str) -> bool:
    known = [_canonical_uuid(each) for each in (card.uuid, card.rocm_uuid) if each]
    return _canonical_uuid(uuid) in known


def _canonical_uuid(uuid: str) -> str:
    return uuid.lower().removeprefix("gpu-")


def _has_plausible_size(card: Card, spec: GpuSpec, *, is_only_card: bool) -> bool:
    """Whether the card is about as large as declared. This keeps an iGPU from standing in for a card that has gone."""
    if card.unified and not spec.unified:
        return is_only_card
    if spec.unified or not card.total_mib or not spec.memory_mib:
        return True
    ratio = card.total_mib / spec.memory_mib
    if is_only_card:
        return ratio > 0.5
    return 0.8 < ratio < 1.25
