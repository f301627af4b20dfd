"""NVIDIA cards, through NVML."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from hostctl.agent.errors import Unknown
from hostctl.agent.gpus.drivers.common import (
    MIB,
    NoDriver,
    VendorReading,
    canonical_pci,
    gpu_failure,
    largest_first,
    read_holder,
)
from hostctl.agent.gpus.drivers.unified import with_host_memory
from hostctl.agent.messages.cards import Card, Holder
from hostctl.agent.messages.failure import Failure

PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR_ID = "0x10de"
_DISPLAY_CLASS = "0x03"
# These have been seen to answer the memory call with figures that mean nothing.
_UNIFIED_MODELS = ("GB10",)

# NVML's error codes.
_NOT_SUPPORTED = 3
_NO_PERMISSION = 4
_DRIVER_NOT_LOADED = 9
_FUNCTION_NOT_FOUND = 13
_GPU_IS_LOST = 15
_LIBRARY_VERSION_MISMATCH = 18
_ARGUMENT_VERSION_MISMATCH = 25

_FAILURES = {
    _NO_PERMISSION: gpu_failure(
        "this user may not use the NVIDIA driver", "Allow sudo, or add the user to the group of /dev/nvidiactl"
    ),
    _DRIVER_NOT_LOADED: gpu_failure("the NVIDIA kernel module is not loaded", "Try `sudo modprobe nvidia`"),
    _GPU_IS_LOST: gpu_failure("an NVIDIA GPU is lost: it has fallen off the bus", "See `dmesg`, and reboot the host"),
    _LIBRARY_VERSION_MISMATCH: gpu_failure(
        "NVIDIA driver/library version mismatch, as after an upgrade", "Reboot the host"
    ),
}


def read() -> VendorReading:
    nvml = _load_nvml()
    cards = []
    problem = None
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            cards.append(_read_card(nvml, nvml.nvmlDeviceGetHandleByIndex(index)))
        except nvml.NVMLError as error:
            problem = _explain(error)
    return VendorReading(tuple(cards), problem)


def read_busy_percent(card: Card) -> int | None:
    """Return how much of the last moment the card spent at work. `read` leaves it out, since few callers want it."""
    try:
        nvml = _load_nvml()
    except Unknown:
        return None
    for index in range(_optional(nvml, nvml.nvmlDeviceGetCount) or 0):
        handle = _optional(nvml, nvml.nvmlDeviceGetHandleByIndex, index)
        if handle is not None and card.uuid and _optional(nvml, nvml.nvmlDeviceGetUUID, handle) == card.uuid:
            rates = _optional(nvml, nvml.nvmlDeviceGetUtilizationRates, handle)
            return None if rates is None else int(rates.gpu)
    return None


@cache
def _load_nvml() -> Any:
    """Return pynvml, initialised once so that polling is cheap. A failure is not cached, so a late driver is found."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")  # This spares hosts without NVIDIA the slow import below.
    except OSError:
        raise _missing_driver(gpu_failure("no NVIDIA driver is installed (libnvidia-ml.so.1 was not found)")) from None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value == _DRIVER_NOT_LOADED:
            raise _missing_driver(_explain(error)) from None
        raise Unknown(_explain(error)) from None
    return pynvml


def _missing_driver(failure: Failure) -> Unknown:
    """Return the error to raise. A card with no driver at all is a fault, and one on nouveau or vfio-pci a choice."""
    for device in PCI_DEVICES.glob("*"):
        if (device / "vendor").read_text().strip() != _NVIDIA_VENDOR_ID:
            continue
        is_gpu = (device / "class").read_text().startswith(_DISPLAY_CLASS)
        if is_gpu and not (device / "driver").exists():
            return Unknown(failure)
    return NoDriver(failure)


def _read_card(nvml: Any, handle: Any) -> Card:
    pci = _optional(nvml, nvml.nvmlDeviceGetPciInfo, handle)
    card = Card("nvidia", canonical_pci(pci.busId) if pci and ":" in pci.busId else None)
    try:
        card = replace(card, model=nvml.nvmlDeviceGetName(handle), uuid=nvml.nvmlDeviceGetUUID(handle))
        holders = _read_holders(nvml, handle)
        card = _with_memory(replace(card, holders=holders), _read_memory(nvml, handle))
    except nvml.NVMLError as error:
        return replace(card, problem=_explain(error))
    capability = _optional(nvml, nvml.nvmlDeviceGetCudaComputeCapability, handle)
    milliwatts = _optional(nvml, nvml.nvmlDeviceGetPowerUsage, handle)
    return replace(
        card,
        arch=f"sm_{capability[0]}{capability[1]}" if capability else None,
        temperature_c=_optional(nvml, nvml.nvmlDeviceGetTemperature, handle, nvml.NVML_TEMPERATURE_GPU),
        power_w=None if milliwatts is None else round(milliwatts / 1000),
    )


def _read_memory(nvml: Any, handle: Any) -> Any:
    """Return NVML's memory figures, or None for a card that has none."""
    # The second version of the call leaves out what the driver reserves, as nvidia-smi does.
    for version in (nvml.nvmlMemory_v2, None):
        try:
            return nvml.nvmlDeviceGetMemoryInfo(handle, version=version)
        except nvml.NVMLError as error:
            if error.value not in (_NOT_SUPPORTED, _FUNCTION_NOT_FOUND, _ARGUMENT_VERSION_MISMATCH):
                raise
    return None


def _with_memory(card: Card, memory: Any) -> Card:
    if memory is None or any(model in (card.model or "") for model in _UNIFIED_MODELS):
        return with_host_memory(card)
    # nvidia-smi rounds what is used upwards.
    return replace(
        card, total_mib=memory.total // MIB, used_mib=math.ceil(memory.used / MIB), available_mib=memory.free // MIB
    )


def _read_holders(nvml: Any, handle: Any) -> tuple[Holder, ...]:
    compute = nvml.nvmlDeviceGetComputeRunningProcesses(handle)
    compute += _optional(nvml, nvml.nvmlDeviceGetMPSComputeRunningProcesses, handle) or []
    graphics = _optional(nvml, nvml.nvmlDeviceGetGraphicsRunningProcesses, handle) or []
    memory: dict[int, int | None] = {}
    for process in compute + graphics:  # A process in two lists has the same memory in both.
        figures = [each for each in (memory.get(process.pid), process.usedGpuMemory) if each is not None]
        memory[process.pid] = max(figures, default=None)
    computing = {process.pid for process in compute}
    return largest_first([read_holder(pid, used, compute=pid in computing) for pid, used in memory.items()])


def _optional(nvml: Any, call: Callable[..., Any], *args: Any) -> Any:
    """Return what the call answers, or None if this card or driver does not support it."""
    try:
        return call(*args)
    except nvml.NVMLError:
        return None


def _explain(error: Any) -> Failure:
    if error.value in _FAILURES:
        return _FAILURES[error.value]
    return gpu_failure(f"the NVIDIA driver failed: {error}", "See what `nvidia-smi` says")
