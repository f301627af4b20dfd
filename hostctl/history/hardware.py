"""What a host said of itself when its events were last collected. It holds no figure that changes at every look."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from hostctl.history.events import NewerFormat

VERSION = 1


@dataclass(frozen=True)
class Card:
    name: str | None
    """As the inventory calls it. None for a card that the inventory leaves out."""
    model: str | None
    pci: str | None
    memory: str | None
    driver: str | None
    holders: tuple[str, ...]
    """Units and containers. Loose processes come and go, and are left out."""


@dataclass(frozen=True)
class Volume:
    mount: str
    filesystem: str
    size: str


@dataclass(frozen=True)
class Hardware:
    system: str | None = None
    cpu: str | None = None
    memory: str | None = None
    gpus: tuple[Card, ...] = ()
    storage: tuple[Volume, ...] = ()


def load(document: Any) -> Hardware:
    """Raises ValueError for anything else than a host's description."""
    try:
        if document["version"] != VERSION:
            raise NewerFormat(document["version"])
        cards = [_card(card) for card in document["gpus"] or ()]
        volumes = [Volume(str(v["mount"]), str(v["filesystem"]), str(v["size"])) for v in document["storage"]]
        system, cpu, memory = (_word(document, key) for key in ("system", "cpu", "memory"))
        return Hardware(system, cpu, memory, tuple(cards), tuple(volumes))
    except (KeyError, TypeError) as error:
        raise ValueError(f"not a description of a host ({error})") from None


def _card(card: Any) -> Card:
    name, model, pci, memory, driver = (_word(card, key) for key in ("name", "model", "pci", "memory", "driver"))
    return Card(name, model, pci, memory, driver, tuple(map(str, card["holders"])))


def _word(document: Any, key: str) -> str | None:
    return None if document[key] is None else str(document[key])


def dump(hardware: Hardware) -> bytes:
    return json.dumps({"version": VERSION, **asdict(hardware)}, indent=2).encode() + b"\n"
