"""Which of a host's cards a source selects."""

import re
from collections.abc import Mapping, Sequence

from hostctl.agent.frozen import frozen
from hostctl.engines.flags import flag_value
from hostctl.engines.recognition import all_recognisers, recogniser_named
from hostctl.inventory.model.fleet import Gpu
from hostctl.inventory.model.rules import DEVICE_VARIABLES
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.argv import named_model
from hostctl.onboard.parsers.imported import ImportedService, SourceContainer

# Each of these variables chooses among the cards that the one before it left.
_VISIBLE_DEVICES = ("NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_GPU_DEVICE = re.compile(r"nvidia\.com/gpu=|amd\.com/gpu=|/dev/(kfd|dri|nvidia)")
_VENDOR_WORDS = {
    "nvidia": re.compile("cuda|nvidia|gpus=", re.IGNORECASE),
    "amd": re.compile("rocm|rocr|hip_|amd|/dev/kfd", re.IGNORECASE),
}
_NO_CARD = {"none", "-1", "void"}
# With these flags, programs built on ggml give each card a part of its own, so the order of the cards matters.
_PER_CARD_FLAGS = ("-ts", "--tensor-split", "-mg", "--main-gpu", "-ot", "--override-tensor")


@frozen
class HostCards:
    """What is known of a host's cards."""

    declared: Mapping[str, Gpu]
    held: Mapping[str, int] | None = None
    """The MiB that the service holds on each card, by name. It is None unless the service is running."""

    @classmethod
    def seen(cls, declared: Mapping[str, Gpu], held_by_pci: Mapping[str, int] | None) -> "HostCards":
        if held_by_pci is None:
            return cls(declared)
        held = {name: held_by_pci[gpu.pci] for name, gpu in declared.items() if gpu.pci and gpu.pci in held_by_pci}
        return cls(declared, held)


def passes_a_gpu(option: str, value: str | None) -> bool:
    """Whether this option of `docker run` is one that hostctl writes from `gpus`."""
    if option == "device":
        return bool(_GPU_DEVICE.match(value or ""))
    return option == "gpus" or (option == "runtime" and value == "nvidia")


def selects_gpus(variable: str) -> bool:
    """Whether this variable is one whose job `gpus` takes over."""
    if variable in DEVICE_VARIABLES or variable in _VISIBLE_DEVICES:
        return True
    return any(variable in recogniser.device_variables for recogniser in all_recognisers().values())


def selections(service: ImportedService) -> list[str]:
    """Return each list of cards in the source, outermost first. Each chooses among what the one before it left."""
    lists = []
    if container := service.container:
        if not any(passes_a_gpu(name, value) or name == "privileged" for name, value in container.options):
            return ["none"]
        lists.append(_container_selection(container))
    lists += [service.env[name] or "none" for name in _VISIBLE_DEVICES if name in service.env]
    lists.append(recogniser_named(service.engine).device_selection(service) or "")
    return [selection for selection in lists if selection not in ("", "all")]


def choose_gpus(service: ImportedService, cards: HostCards | None, draft: Draft) -> list[str]:
    """Return the value of the key `gpus`, and note in the draft whatever is in doubt."""
    stated = " and ".join(selections(service))
    chosen = _selected_names(service, cards)
    if cards and chosen and _order_is_in_doubt(service, [cards.declared[name] for name in chosen]):
        doubt = "CUDA counts the fastest card first, and hostctl goes by gpus: check their order"
        draft.guesses.append(doubt)
        draft.gpu_doubts.append(doubt)
    # What it is seen to hold is surer than what its source says, since an index may mean any card.
    if cards and cards.held:
        if chosen and set(cards.held) <= set(chosen) and _counts_on_positions(service):
            return chosen
        return _held_names(cards.held, chosen)
    if chosen == []:
        return []
    if cards and cards.held is not None and _no_gpu_means_cpu(service):
        draft.warnings.append("it holds no GPU now, so it is taken to run on the CPU")
        return []
    if not stated and recogniser_named(service.engine).keeps_model_on_cpu(service.args or ()):
        return []
    if cards is None or chosen is None:
        advice = "name its cards in gpus, or it runs on the CPU"
        doubt = f"the source selects {stated}: {advice}" if stated else advice
        draft.guesses.append(doubt)
        draft.gpu_doubts.append(doubt)
        if cards:
            draft.obstacles.append(doubt)
        return []
    if len(cards.declared) > 1 and (stated or len(chosen) < len(cards.declared)):
        _note_numbering(service, cards, chosen, draft)
    return chosen


def _note_numbering(service: ImportedService, cards: HostCards, chosen: Sequence[str], draft: Draft) -> None:
    """Say in the draft which cards the source was taken to mean, and whether that is too unsure to write."""
    stated = " and ".join(selections(service))
    doubt = f"{stated or 'the first card'} was taken as {', '.join(chosen)}, counting in PCI order; check gpus"
    draft.warnings.append(doubt)
    draft.gpu_doubts.append(doubt)
    if _number_is_ambiguous(service, cards, chosen):
        draft.obstacles.append(
            f"CUDA counts unlike cards fastest first, so {stated} may not be {', '.join(chosen)}. "
            "Select the card by its UUID, or set CUDA_DEVICE_ORDER=PCI_BUS_ID in the source"
        )


def _container_selection(container: SourceContainer) -> str:
    devices = [value.partition("gpu=")[2] for value in container.values("device")]
    for value in container.values("device"):
        if node := re.match(r"/dev/nvidia(\d+)", value):
            devices.append(node[1])
    count = 0
    for value in container.values("gpus"):
        # The value is a count, or holds a list like "device=0,1", perhaps with other settings after it.
        listed = value.partition("device=")[2].lstrip('"')
        devices.append(re.split(r'"|,\w+=', listed)[0])
        if re.fullmatch("[1-9]", value):
            count += int(value)
    devices += [str(index) for index in range(count)]
    return ",".join(device for device in devices if device)


def _selected_names(service: ImportedService, cards: HostCards | None) -> list[str] | None:
    """Return the names of the cards that the source selects, counting in PCI order.

    It is None if the host's cards are not known, or if the source names one that the host lacks.
    """
    if _NO_CARD.intersection(selections(service)):
        return []
    if cards is None:
        return None
    visible = sorted(cards.declared.values(), key=lambda gpu: gpu.pci or "")
    if vendor := _selected_vendor(service):
        # Each vendor's driver counts only its own cards.
        visible = [gpu for gpu in visible if gpu.vendor == vendor] or visible
    for selection in selections(service):
        picked = [_find_card(token.strip(), visible) for token in selection.split(",")]
        if None in picked:
            return None
        visible = [card for card in picked if card]
    count = recogniser_named(service.engine).gpu_count(service.args or ())
    if count is not None:
        visible = visible[:count]
    return list(dict.fromkeys(card.name for card in visible))


def _selected_vendor(service: ImportedService) -> str | None:
    """Return the vendor whose variables, options or device names the source uses, if it is only one."""
    words = [name for name in _VISIBLE_DEVICES if service.env.get(name)]
    words.append(recogniser_named(service.engine).device_selection(service) or "")
    if service.container:
        words += [f"{name}={value}" for name, value in service.container.options if passes_a_gpu(name, value)]
    vendors = [vendor for vendor, pattern in _VENDOR_WORDS.items() if pattern.search(" ".join(words))]
    return vendors[0] if len(vendors) == 1 else None


def _counts_on_positions(service: ImportedService) -> bool:
    """Whether its flags would mean other cards if an unused one were left out."""
    names_cards = recogniser_named(service.engine).named_devices(service)
    return bool(names_cards or flag_value(service.args or (), *_PER_CARD_FLAGS))


def _find_card(token: str, cards: Sequence[Gpu]) -> Gpu | None:
    """Return the card that an index, a device name like CUDA1, or the start of a UUID stands for."""
    if match := re.fullmatch(r"(CUDA|ROCm|Vulkan)?(\d{1,4})", token, re.IGNORECASE):
        for vendor, pattern in _VENDOR_WORDS.items():
            if pattern.search(match[1] or ""):
                cards = [card for card in cards if card.vendor == vendor] or cards
        index = int(match[2])
        return cards[index] if index < len(cards) else None
    return next((card for card in cards if card.uuid and token and card.uuid.startswith(token)), None)


def _held_names(held: Mapping[str, int], chosen: list[str] | None) -> list[str]:
    if not chosen:
        return sorted(held)
    # An engine may leave a small context on cards that it does not use.
    most_used = sorted(held, key=lambda name: held[name], reverse=True)[: len(chosen)]
    return chosen if set(chosen) == set(most_used) else sorted(most_used)


def _no_gpu_means_cpu(service: ImportedService) -> bool:
    """Whether a running service that holds no GPU must be one that runs on the CPU."""
    recogniser = recogniser_named(service.engine)
    may_be_idle = named_model(service) is None or recogniser.unloads_when_idle(service.args or ())
    return recogniser.runs_on_cpu and not may_be_idle


def _number_is_ambiguous(service: ImportedService, cards: HostCards, chosen: Sequence[str]) -> bool:
    """Whether the source picks some of a host's unlike NVIDIA cards by CUDA's own numbering."""
    nvidia = [gpu for gpu in cards.declared.values() if gpu.vendor == "nvidia"]
    chosen_nvidia = [gpu for gpu in nvidia if gpu.name in chosen]
    if not _cuda_may_reorder(service, nvidia) or len(chosen_nvidia) in (0, len(nvidia)):
        return False
    lists = selections(service)
    # A container's runtime counts in PCI order, and a UUID is no number.
    if not lists or (service.container and lists[0] == _container_selection(service.container)):
        return False
    return "GPU-" not in lists[0]


def _cuda_may_reorder(service: ImportedService, gpus: Sequence[Gpu]) -> bool:
    kinds = {(gpu.model, gpu.arch, gpu.memory) for gpu in gpus if gpu.vendor == "nvidia"}
    return len(kinds) > 1 and service.env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"


def _order_is_in_doubt(service: ImportedService, gpus: Sequence[Gpu]) -> bool:
    return _cuda_may_reorder(service, gpus) and bool(flag_value(service.args or (), *_PER_CARD_FLAGS))
