"""NVIDIA cards, through NVML."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from hostctl.agent.errors import Unknown
from hostctl.agent.gpus.drivers.common import (
    MIB,
    Card,
    Holder,
    NoDriver,
    VendorReading,
    canonical_pci,
    read_holder,
    largest_first,
)
from hostctl.agent.gpus.drivers.unified import with_host_memory

PCI_DEVICES = Path("/sys/bus/pci/devices")
# These have been seen to answer the memory call with figures that mean nothing.
_UNIFIED_MODELS = ("GB10",)
_NOT_SUPPORTED, _DRIVER_NOT_LOADED, _FUNCTION_NOT_FOUND, _ARGUMENT_VERSION_MISMATCH = 3, 9, 13, 25
_EXPLANATIONS = {
    4: "this user may not use the NVIDIA driver. Allow sudo, or add the user to the group of /dev/nvidiactl.",
    _DRIVER_NOT_LOADED: "the NVIDIA kernel module is not loaded. Try `sudo modprobe nvidia`.",
    15: "an NVIDIA GPU is lost: it has fallen off the bus. See `dmesg`, and reboot the host.",
    18: "NVIDIA driver/library version mismatch, as after an upgrade. Reboot the host.",
}


def read() -> VendorReading:
    nvml = _nvml()
    cards, problem = [], None
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            cards.append(_read_card(nvml, nvml.nvmlDeviceGetHandleByIndex(index)))
        except nvml.NVMLError as error:
            problem = _explain(error)
    return VendorReading(tuple(cards), problem)


@cache
def _nvml() -> Any:
    """Initialised once, so that polling is cheap. A failure is not cached, so a late driver is found."""
    try:
        ctypes.CDLL("libnvidia-ml.so.1")  # Spares hosts without NVIDIA the slow import below.
    except OSError:
        raise _no_driver("no NVIDIA driver is installed (libnvidia-ml.so.1 was not found).") from None
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise (_no_driver if error.value == _DRIVER_NOT_LOADED else Unknown)(_explain(error)) from None
    return pynvml


def _no_driver(message: str) -> Unknown:
    """A card on the bus with no driver at all is a fault. One that nouveau or vfio-pci drives is a choice."""
    for device in PCI_DEVICES.glob("*"):
        is_gpu = (device / "vendor").read_text() == "0x10de\n" and (device / "class").read_text().startswith("0x03")
        if is_gpu and not (device / "driver").exists():
            return Unknown(message)
    return NoDriver(message)


def _read_card(nvml: Any, handle: Any) -> Card:
    pci = _optional(nvml, nvml.nvmlDeviceGetPciInfo, handle)
    card = Card("nvidia", canonical_pci(pci.busId) if pci and ":" in pci.busId else None)
    try:
        card = replace(card, model=nvml.nvmlDeviceGetName(handle), uuid=nvml.nvmlDeviceGetUUID(handle))
        card = replace(_with_memory(card, _memory(nvml, handle)), holders=_holders(nvml, handle))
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


def _memory(nvml: Any, handle: Any) -> Any:
    """The second version of the call leaves out what the driver reserves, as nvidia-smi does."""
    for version in (nvml.nvmlMemory_v2, None):
        try:
            return nvml.nvmlDeviceGetMemoryInfo(handle, version=version)
        except nvml.NVMLError as error:
            if error.value not in (_NOT_SUPPORTED, _FUNCTION_NOT_FOUND, _ARGUMENT_VERSION_MISMATCH):
                raise
    return None


def _with_memory(card: Card, memory: Any) -> Card:
    if memory is None or any(model in (card.model or "") for model in _UNIFIED_MODELS):
        return with_host_memory(replace(card, unified=True))
    # nvidia-smi rounds what is used upwards.
    return replace(
        card, total_mib=memory.total // MIB, used_mib=-(-memory.used // MIB), available_mib=memory.free // MIB
    )


def _holders(nvml: Any, handle: Any) -> tuple[Holder, ...]:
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
    try:
        return call(*args)
    except nvml.NVMLError:
        return None


def _explain(error: Any) -> str:
    return _EXPLANATIONS.get(error.value) or f"the NVIDIA driver failed: {error}. See what `nvidia-smi` says."
