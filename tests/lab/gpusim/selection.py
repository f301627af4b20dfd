"""Which simulated cards a process sees, in the order that CUDA or ROCm would number them."""

import re


def pick(cards, choice):
    """Filters and reorders by index or UUID. An unset variable keeps all; a bad or repeated token ends the list."""
    if choice is None:
        return cards
    picked = []
    for token in choice.split(","):
        token = token.strip()
        if token.isdigit():
            matches = cards[int(token) : int(token) + 1]
        else:
            matches = [card for card in cards if token.startswith("GPU-") and card["uuid"].startswith(token)]
        if len(matches) != 1 or matches[0] in picked:
            break
        picked += matches
    return picked


def cuda_devices(cards, environment):
    cards = sorted(cards, key=lambda card: card["pci"])
    if environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        cards.sort(key=lambda card: -card["speed"])
    return pick(cards, environment.get("CUDA_VISIBLE_DEVICES"))


def rocm_devices(cards, environment):
    survivors = pick(cards, environment.get("ROCR_VISIBLE_DEVICES"))
    return pick(survivors, environment.get("HIP_VISIBLE_DEVICES") or environment.get("CUDA_VISIBLE_DEVICES") or None)


def vulkan_devices(cards, environment, opened):
    """Name -> card. Mesa ignores ROCm's variables. DRI_PRIME puts a card first, and with a `!` hides the others."""
    radeons = [card for card in cards if card["vendor"] == "amd" and card["nodes"][-1] in opened]
    choice = environment.get("DRI_PRIME", "")
    chosen = [card for card in radeons if choice.rstrip("!") == "pci-" + re.sub("[:.]", "_", card["pci"])]
    if not (chosen and choice.endswith("!")):
        chosen += [card for card in radeons if card not in chosen]
    return {f"Vulkan{n}": card for n, card in enumerate(chosen)}


def device_names(cards, environment, opened):
    """Name -> card, as llama.cpp lists them. A card counts only if the process could open its device nodes."""
    usable = [card for card in cards if set(card["nodes"]) <= set(opened)]
    cuda = cuda_devices([card for card in usable if card["vendor"] == "nvidia"], environment)
    rocm = rocm_devices([card for card in usable if card["vendor"] == "amd"], environment)
    return {f"CUDA{n}": card for n, card in enumerate(cuda)} | {f"ROCm{n}": card for n, card in enumerate(rocm)}
