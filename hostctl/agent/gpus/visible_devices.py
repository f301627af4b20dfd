"""The variables that show a service its own cards and no others. A card's number can change at any boot."""

from collections.abc import Sequence

from hostctl.agent.gpus.drivers import Card
from hostctl.agent.protocol import Json
from hostctl.agent.state.store import RUN
from hostctl.agent.system.files import write_atomically

DEVICES = RUN / "devices"


def pin(record: Json, cards: Sequence[Card], present: Sequence[Card]) -> None:
    variables = pinning(cards, present, by_index=bool(record.get("pin_by_index")))
    write_atomically(DEVICES / f"{record['name']}.env", "".join(f"{k}={v}\n" for k, v in variables.items()))


def pinning(cards: Sequence[Card], present: Sequence[Card], *, by_index: bool = False) -> dict[str, str]:
    """`present` is every card of the host, in PCI order. `by_index` is for an engine that cannot take a UUID."""
    variables: dict[str, str] = {}
    if nvidia := [card for card in cards if card.vendor == "nvidia"]:
        order = [card.pci for card in present if card.vendor == "nvidia"]
        names = [str(order.index(card.pci)) if by_index or not card.uuid else card.uuid for card in nvidia]
        variables |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(names)}
    if amd := [card for card in cards if card.vendor == "amd"]:
        variables["ROCR_VISIBLE_DEVICES"] = ",".join(card.rocm_uuid or str(card.rocm_ordinal) for card in amd)
    return variables
