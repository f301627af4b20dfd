"""Which of a host's cards a source selects."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hostctl.inventory.model.fleet import Gpu
from hostctl.inventory.model.rules import DEVICE_VARIABLES
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers.argv import flag_value, model_of
from hostctl.onboard.parsers.found import Found

SELECTING_VARIABLES = (*DEVICE_VARIABLES, "NVIDIA_VISIBLE_DEVICES", "LLAMA_ARG_DEVICE")
_GPU_DEVICE = re.compile(r"nvidia\.com/gpu=|amd\.com/gpu=|/dev/(kfd|dri|nvidia)")
_NO_CARD = {"none", "-1", "void"}
_SPREAD = (
    ("--tensor-parallel-size", "-tp", "--tp-size", "--tp"),
    ("--pipeline-parallel-size", "-pp", "--pp-size"),
    ("--data-parallel-size", "-dp", "--dp-size", "--dp"),
)


def passes_a_gpu(option: str, value: str | None) -> bool:
    """Whether this option of `docker run` is one that hostctl writes from `gpus`."""
    is_device = option == "device" and bool(_GPU_DEVICE.match(value or ""))
    return is_device or option == "gpus" or (option, value) == ("runtime", "nvidia")


def selections(found: Found) -> list[str]:
    """Each list of cards in the source, outermost first. Each chooses among what the one before it left."""
    chosen: list[str] = []
    if container := found.container:
        if not any(passes_a_gpu(*option) or option[0] == "privileged" for option in container.options):
            return ["none"]
        devices = [value.partition("gpu=")[2] for value in container.values("device") if "gpu=" in value]
        devices += [
            re.split(r'"|,\w+=', value.partition("device=")[2].lstrip('"'))[0] for value in container.values("gpus")
        ]
        counts = [int(value) for value in container.values("gpus") if re.fullmatch("[1-9]", value)]
        chosen += filter(None, [",".join([*filter(None, devices), *map(str, range(sum(counts)))])])
    variables = ("NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    chosen += [found.env[name] or "none" for name in variables if name in found.env]
    if found.engine == "llamacpp":
        chosen += filter(None, [flag_value(found.args or (), "--device", "-dev") or found.env.get("LLAMA_ARG_DEVICE")])
    return [each for each in chosen if each != "all"]


@dataclass(frozen=True)
class Cards:
    """What is known of the host's cards."""

    declared: Mapping[str, Gpu]
    held: Mapping[str, int] | None = None
    """The MiB that the service holds on each. None unless it is running."""

    @classmethod
    def seen(cls, declared: Mapping[str, Gpu], by_pci: Mapping[str, int] | None) -> "Cards":
        if by_pci is None:
            return cls(declared)
        return cls(declared, {name: by_pci[gpu.pci] for name, gpu in declared.items() if gpu.pci and gpu.pci in by_pci})


def cards_for(found: Found, cards: Cards | None, draft: Draft) -> list[str]:
    """What it is seen to hold is surer than what its source says, since an index may mean any card."""
    said = " and ".join(selections(found))
    chosen = [] if _NO_CARD & set(selections(found)) else _select(found, cards.declared) if cards else None
    if cards and _order_is_in_doubt(found, [cards.declared[name] for name in chosen or ()]):
        draft.guesses.append("CUDA counts the fastest card first, and hostctl goes by gpus: check their order")
    if cards and cards.held:
        # An engine may leave a small context on cards that it does not use.
        held = sorted(cards.held, key=cards.held.__getitem__, reverse=True)[: len(chosen or ()) or None]
        return chosen if chosen and set(chosen) == set(held) else sorted(held)
    if found.engine == "llamacpp" and chosen != []:
        args = found.args or ()
        may_idle = model_of(found) is None or flag_value(args, "--sleep-idle-seconds")
        if cards and cards.held is not None and not may_idle:
            draft.warnings.append("it holds no GPU now, so it is taken to run on the CPU")
            return []
        if not said and flag_value(args, "-ngl", "--n-gpu-layers", "--gpu-layers") == "0":
            return []
    if chosen is None:
        source = f"the source selects {said}: " * bool(said)
        draft.guesses.append(f"{source}name its cards in gpus, or it runs on the CPU")
    elif cards and chosen and len(cards.declared) > 1 and (said or len(chosen) < len(cards.declared)):
        meaning = f"{said or 'the first card'} was taken as {', '.join(chosen)}"
        draft.warnings.append(f"{meaning}, counting in PCI order; check gpus")
    return chosen or []


def _order_is_in_doubt(found: Found, gpus: Sequence[Gpu]) -> bool:
    are_unlike = len({(gpu.model, gpu.arch, gpu.memory) for gpu in gpus if gpu.vendor == "nvidia"}) > 1
    matters = flag_value(found.args or (), "-ts", "--tensor-split", "-mg", "--main-gpu", "-ot", "--override-tensor")
    return are_unlike and bool(matters) and found.env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"


def renumbered(words: Sequence[str]) -> list[str]:
    """llama.cpp's words for when it sees only the cards that they name."""

    def from_zero(word: str) -> str:
        numbers = itertools.count()
        return re.sub(r"(CUDA|ROCm)\d+", lambda match: f"{match[1]}{next(numbers)}", word)

    pairs = zip(["", *words], words, strict=False)
    return [from_zero(word) if before in ("--device", "-dev") else word for before, word in pairs]


def _select(found: Found, declared: Mapping[str, Gpu]) -> list[str] | None:
    """The names of the cards, counting in PCI order. None if the source names one that the host lacks."""
    cards = sorted(declared.values(), key=lambda gpu: gpu.pci or "")
    for selection in selections(found):
        picked = [_card(token.strip(), cards) for token in selection.split(",")]
        if None in picked:
            return None
        cards = list(filter(None, picked))
    if found.engine in ("vllm", "sglang"):
        sizes = [flag_value(found.args or (), *flags) or "1" for flags in _SPREAD]
        cards = cards[: math.prod(map(int, sizes))] if all(map(str.isdecimal, sizes)) else cards
    return list(dict.fromkeys(card.name for card in cards))


def _card(token: str, cards: Sequence[Gpu]) -> Gpu | None:
    if index := re.fullmatch(r"(?:CUDA|ROCm|Vulkan)?(\d+)", token, re.IGNORECASE):
        return cards[int(index[1])] if int(index[1]) < len(cards) else None
    return next((card for card in cards if card.uuid and token and card.uuid.startswith(token)), None)
