"""A simulated copy of ROCm's `amdsmi`, with the calls, units and gaps that its documentation gives."""

import enum
import json
import signal
from pathlib import Path

MIB = 1 << 20
_previous_clients = {}
AmdSmiMemoryType = enum.IntEnum("AmdSmiMemoryType", "VRAM VIS_VRAM GTT", start=0)
AmdSmiTemperatureType = enum.IntEnum("AmdSmiTemperatureType", "EDGE HOTSPOT VRAM", start=0)
AmdSmiTemperatureMetric = enum.IntEnum("AmdSmiTemperatureMetric", "CURRENT MAX MIN", start=0)


class AmdSmiException(Exception):
    pass


class AmdSmiLibraryException(AmdSmiException):
    pass


def _state():
    return json.loads(Path("/run/gpu-sim/state.json").read_text())


def _card(handle):
    state = _state()
    while state["driver"] == "hang":
        signal.pause()
    if state["cards"][handle]["lost"]:
        raise AmdSmiLibraryException("Error code:\n\t12 | AMDSMI_STATUS_IO - I/O Error")
    return state["cards"][handle]


if _state()["amdsmi"] == "missing":
    raise ModuleNotFoundError("No module named 'amdsmi'")
if _state()["amdsmi"] == "broken":
    print("Unable to find libamd_smi.so library try installing amd-smi-lib from your package manager")
    raise KeyError("libamd_smi.so")


def amdsmi_init(flag=None):
    if _state()["driver"] in ("absent", "mismatch"):
        raise AmdSmiLibraryException("Error code:\n\t34 | AMDSMI_STATUS_DRIVER_NOT_LOADED - Driver not loaded")


def amdsmi_shut_down():
    pass


def amdsmi_get_processor_handles():
    """By PCI address, which need not be the order that HIP numbers them in."""
    cards = _state()["cards"]
    return sorted(range(len(cards)), key=lambda handle: cards[handle]["pci"])


def amdsmi_get_gpu_device_bdf(handle):
    return _state()["cards"][handle]["pci"]


def amdsmi_get_gpu_device_uuid(handle):
    return f"{_card(handle)['kfd_id']:08x}-0000-1000-8000-000000000000"


def amdsmi_get_gpu_asic_info(handle):
    card = _card(handle)
    return {
        "market_name": card["model"],
        "device_id": card["device_id"],
        "asic_serial": f"0x{card['unique_id']:016X}" if card["unique_id"] else "N/A",
        "num_compute_units": card["compute_units"],
        "target_graphics_version": card["arch"],
    }


def amdsmi_get_gpu_vram_usage(handle):
    card = _card(handle)
    if "carve_out_mib" in card:
        return {"vram_total": card["carve_out_mib"], "vram_used": card["idle_mib"]}
    return {"vram_total": card["memory_mib"], "vram_used": card["used_mib"]}


def amdsmi_get_gpu_memory_usage(handle, kind):
    return _card(handle)["used_mib"] * MIB if kind == AmdSmiMemoryType.VRAM else 0


def amdsmi_get_gpu_memory_total(handle, kind):
    return _card(handle)["memory_mib"] * MIB if kind == AmdSmiMemoryType.VRAM else 0


def amdsmi_get_gpu_activity(handle):
    return {"gfx_activity": 100 if _card(handle)["clients"] else 0, "umc_activity": 0, "mm_activity": "N/A"}


def amdsmi_get_temp_metric(handle, sensor, metric):
    _card(handle)
    return 38


def amdsmi_get_power_info(handle):
    _card(handle)
    return {"average_socket_power": 17, "current_socket_power": 4294967295, "socket_power": 17, "power_limit": 300}


def amdsmi_get_gpu_process_list(handle):
    """Once the host's last process has gone, it keeps giving the previous list, as releases up to June 2026 do."""
    state = _state()
    if any(card["clients"] for card in state["cards"]):
        _previous_clients[handle] = _card(handle)["clients"]
    clients = [] if state["amdsmi"] == "blind" else _previous_clients.get(handle, [])
    return [_process(client["pid"], client["mib"] * MIB if state["process_figures"] else "N/A") for client in clients]


def _process(pid, vram):
    usage = {"vram_mem": vram, "gtt_mem": 0, "cpu_mem": 0}
    return {"pid": pid, "name": "N/A", "mem": vram, "memory_usage": usage, "engine_usage": {"gfx": 0, "enc": 0}}


def amdsmi_get_gpu_enumeration_info(handle):
    uuid = _card(handle)["uuid"]
    return {"hip_id": handle, "hip_uuid": uuid, "hsa_id": handle + 1, "drm_render": 128 + handle, "drm_card": handle}


def amdsmi_get_gpu_kfd_info(handle):
    return {"kfd_id": _card(handle)["kfd_id"], "node_id": handle + 1}
