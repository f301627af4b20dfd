"""What llama.cpp's --fit, which is on by default, does when a model would not leave a margin free on each GPU.

It first shortens the context, if none is given. Then it moves layers to the CPU, if no flag has placed them.
"""

import re

from hostctl.engines.llamacpp.settings import FIRST_WITH_FIT, SHORT_CONTEXT, ServerSettings, tensor_split
from hostctl.engines.memory.rule import EstimateInput
from hostctl.engines.parsed_flags import ParsedFlags

DEFAULT_MARGIN_MIB = 1024


def shortest_context(inputs: EstimateInput, settings: ServerSettings) -> int | None:
    """Return the length that --fit may shorten the context to, or None if it leaves the context alone."""
    flags = inputs.flags
    if inputs.context or flags.has("ctx-size", "kv-unified-per-slot") or not _is_on(flags):
        return None
    return min(settings.context or 0, flags.positive("fit-ctx") or SHORT_CONTEXT)


def moves_layers(inputs: EstimateInput, settings: ServerSettings) -> bool:
    """Whether what does not fit goes to the CPU, and is no error."""
    flags = inputs.flags
    if inputs.is_on_cpu or inputs.devices[0].unified or not _is_on(flags):
        return False
    if flags.text("gpu-layers") not in (None, "auto", "-1") or settings.overrides:
        return False
    is_split_by_hand = any(tensor_split(flags)) or flags.text("split-mode") == "row"
    return len(inputs.devices) == 1 or not is_split_by_hand


def was_asked_for(flags: ParsedFlags) -> bool:
    """Whether the user's own flags leave the placement to llama.cpp, as against its defaults doing so."""
    return bool(flags.switch("fit")) or flags.has("fit-target") or flags.text("gpu-layers") == "auto"


def margins_mib(inputs: EstimateInput) -> list[int]:
    """Return what --fit leaves free on each device. One figure in --fit-target stands for all."""
    count = len(inputs.devices)
    text = inputs.flags.text("fit-target") or str(DEFAULT_MARGIN_MIB)
    if not re.fullmatch(r"[0-9]{1,9}([,/]+[0-9]{1,9})*", text):
        raise inputs.flags.invalid("fit-target", expected="a list of whole numbers")
    margins = [int(figure) for figure in re.split("[,/]+", text)]
    if len(margins) == 1:
        return margins * count
    return (margins + [DEFAULT_MARGIN_MIB] * count)[:count]


def _is_on(flags: ParsedFlags) -> bool:
    if flags.is_before(FIRST_WITH_FIT) or flags.text("split-mode") == "tensor":
        return False
    return flags.switch("fit") is not False
