"""The host's own amdsmi. Its binding must match the library beside it, so it is never bundled."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

from hostctl.agent.gpus.drivers.common import canonical_pci
from hostctl.agent.messages.cards import Card

# These are how the library says "no reading".
_NO_READING_16 = 0xFFFF
_NO_READING_32 = 0xFFFFFFFF
_POWER_KEYS = ("average_socket_power", "current_socket_power", "socket_power")


def read_cards() -> list[Card]:
    """Return each card without its holders, or none if amdsmi is missing or broken.

    Its list of processes is never asked for. Some releases keep giving the previous one once the last process is gone.
    """
    try:
        smi = _load_amdsmi()
        handles = smi.amdsmi_get_processor_handles()
    except Exception:  # Without its library the import raises KeyError, and with the wrong one AttributeError.
        return []
    cards = []
    for handle in handles:
        pci = _ask(smi, "gpu_device_bdf", handle)
        if pci:
            cards.append(_read_card(smi, handle, pci))
    return cards


@cache
def _load_amdsmi() -> Any:
    folder = str(Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "share/amd_smi"))
    if folder not in sys.path:
        sys.path.insert(0, folder)  # It comes ahead of any copy from pip, whose releases stop at 7.0.2.
    import amdsmi

    amdsmi.amdsmi_init()
    return amdsmi


def _read_card(smi: Any, handle: Any, pci: str) -> Card:
    asic = _ask(smi, "gpu_asic_info", handle) or {}
    vram = _ask(smi, "gpu_vram_usage", handle) or {}
    power = _ask(smi, "power_info", handle) or {}
    temperature = _ask(smi, "temp_metric", handle, smi.AmdSmiTemperatureType.EDGE, smi.AmdSmiTemperatureMetric.CURRENT)
    return Card(
        "amd",
        canonical_pci(pci),
        model=_text(asic.get("market_name")),
        uuid=_text(_ask(smi, "gpu_device_uuid", handle)),
        arch=_text(asic.get("target_graphics_version")),
        total_mib=_number(vram.get("vram_total")),
        used_mib=_number(vram.get("vram_used")),
        temperature_c=_sensor(temperature),
        power_w=_watts(power),
    )


def _ask(smi: Any, what: str, *args: Any) -> Any:
    """Return what `amdsmi_get_<what>` answers, or None."""
    try:
        return getattr(smi, f"amdsmi_get_{what}")(*args)
    except Exception:  # Each release and card lacks other calls; the kernel's files fill the gap.
        return None


def _watts(power: dict[str, Any]) -> int | None:
    """Return the first figure that is there, since each generation of cards fills in another."""
    for key in _POWER_KEYS:
        watts = _sensor(power.get(key))
        if watts:
            return watts
    return None


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value not in ("", "N/A") else None


def _number(value: Any) -> int | None:
    return value if isinstance(value, int) and value != _NO_READING_32 else None


def _sensor(value: Any) -> int | None:
    return None if value == _NO_READING_16 else _number(value)
