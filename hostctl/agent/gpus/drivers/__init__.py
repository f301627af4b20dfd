"""Reading GPUs. To add a vendor, write a module here that has a `read()`, and name it in `reading.VENDORS`."""

from hostctl.agent.gpus.drivers.common import MIB, canonical_pci
from hostctl.agent.gpus.drivers.matching import find_card, why_missing
from hostctl.agent.gpus.drivers.reading import VENDORS, Reading, read_cards
from hostctl.agent.messages.cards import Card, Holder

__all__ = ["MIB", "VENDORS", "Card", "Holder", "Reading", "canonical_pci", "find_card", "read_cards", "why_missing"]
