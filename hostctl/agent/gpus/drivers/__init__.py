"""Reading GPUs. A vendor is one module with a `read()`, and a row in VENDORS."""

import importlib
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hostctl.agent.errors import AgentError
from hostctl.agent.gpus.drivers.card import Card, Holder, NoDriver, VendorReading, canonical_pci
from hostctl.agent.gpus.drivers.unified import with_host_memory

__all__ = ["VENDORS", "Card", "Holder", "Reading", "canonical_pci", "find_card", "read_cards", "why_missing"]

VENDORS = ("nvidia", "amd")
# Without persistence mode, NVIDIA's driver takes up to 3 s to attach to an idle card.
DRIVER_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class Reading:
    cards: tuple[Card, ...]
    problems: dict[str, str]  # By vendor. A card that was found but could not be read has its own `problem`.


class _DriverCall(threading.Thread):
    """A call into a driver cannot be interrupted, so it runs in a thread that can be left behind."""

    def __init__(self, vendor: str) -> None:
        super().__init__(daemon=True)
        self.vendor = vendor
        self.absent = False
        self.reading = VendorReading()
        self.start()

    def run(self) -> None:
        try:
            self.reading = importlib.import_module(f".{self.vendor}", __package__).read()
        except AgentError as error:
            self.absent = isinstance(error, NoDriver)
            self.reading = VendorReading(problem=str(error))
        except Exception as error:
            self.reading = VendorReading(problem=f"the {self.vendor.upper()} driver could not be read: {error!r}")


_calls: dict[str, _DriverCall] = {}


def read_cards(vendors: Iterable[str] = (), *, discover: bool = False, timeout: float = DRIVER_TIMEOUT_S) -> Reading:
    """The cards of these vendors, and with `discover` those of any other that happens to be there."""
    expected = set(vendors)
    asked = [vendor for vendor in VENDORS if discover or vendor in expected]
    for vendor in asked:
        if vendor not in _calls or not _calls[vendor].is_alive():  # Never pile calls onto a stuck driver.
            _calls[vendor] = _DriverCall(vendor)
    deadline = time.monotonic() + timeout
    cards: list[Card] = []
    problems = {}
    for vendor in asked:
        call = _calls[vendor]
        call.join(max(0, deadline - time.monotonic()))
        if call.is_alive():
            problems[vendor] = (
                f"the {vendor.upper()} driver did not answer within {timeout:g} s. See `dmesg`; it may need a reboot."
            )
            continue
        cards += call.reading.cards
        if call.reading.problem and (vendor in expected or not call.absent):
            problems[vendor] = call.reading.problem
    return Reading(tuple(sorted(cards, key=lambda card: card.pci or "")), problems)


def find_card(declared: Mapping[str, Any], cards: Iterable[Card]) -> Card | None:
    """The one card that an inventory entry means: by UUID, PCI address or what it is, and never by index."""
    matches = _candidates(declared, cards)
    if len(matches) != 1:
        return None
    card = matches[0]
    if declared.get("unified") and not card.unified and card.vendor == "nvidia":
        return with_host_memory(replace(card, unified=True))
    return card


def why_missing(declared: Mapping[str, Any], reading: Reading) -> str:
    """Why `find_card` found nothing."""
    vendor = declared["vendor"]
    if vendor in reading.problems:
        return reading.problems[vendor]
    present = ", ".join(f"{card.model or 'one'} at {card.pci}" for card in reading.cards if card.vendor == vendor)
    if len(_candidates(declared, reading.cards)) > 1:
        return f"several cards match ({present}). Give it a `pci` in the inventory."
    wanted = declared.get("uuid") or declared.get("pci")
    card = f"{vendor.upper()} card" + (f" {wanted}" if wanted else "")
    return f"the host has no {card}" + (f"; it has {present}. Correct the inventory." if present else ". See `dmesg`.")


def _candidates(declared: Mapping[str, Any], cards: Iterable[Card]) -> list[Card]:
    matches = [card for card in cards if card.vendor == declared["vendor"]]
    if uuid := declared.get("uuid"):
        by_uuid = [card for card in matches if _bare(uuid) in (_bare(card.uuid), _bare(card.rocm_uuid))]
        # A card whose UUID cannot be read may still be told by its address.
        matches = by_uuid or [card for card in matches if declared.get("pci") and not card.uuid]
        if by_uuid:
            return by_uuid
    if pci := declared.get("pci"):
        return [card for card in matches if card.pci == canonical_pci(pci)]
    return [card for card in matches if _could_be(declared, card, alone=len(matches) == 1)]


def _could_be(declared: Mapping[str, Any], card: Card, *, alone: bool) -> bool:
    """Keeps an iGPU from standing in for the one declared card of its vendor, even when that card has gone."""
    if card.unified or declared.get("unified") or not card.total_mib or not declared.get("memory_mib"):
        return True
    ratio: float = card.total_mib / declared["memory_mib"]
    return ratio > 0.5 if alone else 0.8 < ratio < 1.25


def _bare(uuid: str | None) -> str:
    return (uuid or "").lower().removeprefix("gpu-")
