"""The variables that show a service its own cards and no others.

They are worked out at each start, since a card's number can change at any boot.
"""

from collections.abc import Sequence

from hostctl.agent.gpus.drivers import Card


def visible_devices(cards: Sequence[Card], present: Sequence[Card], *, by_index: bool = False) -> dict[str, str]:
    """Return the variables for these cards.

    `present` is every card of the host, in PCI order. `by_index` is for an engine that cannot take a UUID.
    """
    variables = {}
    if nvidia := [card for card in cards if card.vendor == "nvidia"]:
        order = [card.pci for card in present if card.vendor == "nvidia"]
        names = [card.uuid if card.uuid and not by_index else str(order.index(card.pci)) for card in nvidia]
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(names)
    if amd := [card for card in cards if card.vendor == "amd"]:
        variables["ROCR_VISIBLE_DEVICES"] = ",".join(card.rocm_uuid or str(card.rocm_ordinal) for card in amd)
    return variables
