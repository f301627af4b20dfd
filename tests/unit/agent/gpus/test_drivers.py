"""Matching cards to the inventory, and what the drivers' own files and calls are taken to mean."""

import sys
import threading
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.gpus import drivers
from hostctl.agent.gpus.drivers import (
    Card,
    Holder,
    Reading,
    amd,
    amd_kernel,
    amd_smi,
    canonical_pci,
    find_card,
    why_missing,
)
from hostctl.agent.gpus.drivers.unified import with_host_memory
from hostctl.agent.gpus.occupancy import Gpu, pair_up
from hostctl.agent.system import processes

A = Card("amd", "0000:03:00.0", "R9700", total_mib=32624, rocm_uuid="GPU-a1")
B = Card("amd", "0000:07:00.0", "R9700", total_mib=32624, rocm_uuid="GPU-b2")
IGPU = Card("amd", "0000:0e:00.0", "Radeon Graphics", total_mib=2048)
SPEC = {"name": "card", "vendor": "amd", "memory_mib": 32768, "idle_mib": 512}


@given(st.permutations([A, B, IGPU]))
def test_a_card_is_found_by_what_it_is_in_any_order(cards):
    assert find_card(SPEC | {"pci": "07:00.0"}, cards) == B
    assert find_card(SPEC | {"uuid": "gpu-A1"}, cards) == A
    assert find_card(SPEC, cards) is None
    assert find_card(SPEC, [card for card in cards if card != B]) == A


def test_an_igpu_never_stands_in_for_a_card_that_has_gone():
    reading = Reading((IGPU,), {})
    (_, card), (undeclared, igpu) = pair_up([SPEC], reading)
    assert (card, undeclared["name"], igpu) == (None, IGPU.pci, IGPU)
    assert "it has Radeon Graphics at 0000:0e:00.0" in why_missing(SPEC, reading)


def test_two_cards_that_match_ask_for_an_address():
    assert "Give it a `pci`" in why_missing(SPEC, Reading((A, B), {}))


@given(st.integers(0, 0xFFFF), st.integers(0, 255), st.integers(0, 31))
def test_each_spelling_of_an_address_is_the_same_card(domain, bus, slot):
    kernel = f"{domain:04x}:{bus:02x}:{slot:02x}.0"
    assert canonical_pci(f"{domain:08X}:{bus:02X}:{slot:02X}.0") == canonical_pci(kernel) == kernel


@pytest.mark.parametrize(
    ("card", "assigned", "state"),
    [
        (Card("amd", None, used_mib=512), (), "free"),
        (Card("amd", None, used_mib=513), (), "busy"),
        (Card("amd", None, used_mib=0), (False, True), "busy"),
        (Card("amd", None, used_mib=0), (False, None), "unknown"),
        (Card("amd", None), (), "unknown"),
        (Card("amd", None, used_mib=0, problem="lost"), (), "unknown"),
        (None, (), "unknown"),
        (Card("nvidia", None, unified=True, used_mib=90000, holders=(Holder(1, 200),)), (), "free"),
        (Card("nvidia", None, unified=True, used_mib=90000, holders=(Holder(1, 600),)), (), "busy"),
        (Card("nvidia", None, unified=True, used_mib=90000, holders=(Holder(1, None),)), (), "unknown"),
    ],
)
def test_when_a_gpu_is_free(card, assigned, state):
    assert Gpu(SPEC, card=card).state(assigned) == state


def test_the_page_cache_is_not_counted_as_taken(tmp_path, monkeypatch):
    (tmp_path / "meminfo").write_text("MemTotal: 125829120 kB\nMemFree: 1048576 kB\nMemAvailable: 115343360 kB\n")
    monkeypatch.setattr(processes, "PROC", tmp_path)
    card = with_host_memory(Card("nvidia", None, unified=True))
    assert (card.total_mib, card.used_mib, card.available_mib) == (122880, 10240, 112640)


@given(st.integers(0, 1 << 30), st.sampled_from([("", 0), (" KiB", 10), (" MiB", 20)]), st.booleans())
def test_fdinfo_is_read_in_each_unit(number, unit, new_kernel):
    key = "resident" if new_kernel else "memory"
    text = f"pos:\t0\ndrm-client-id:\t7\ndrm-pdev:\t0000:03:00.0\ndrm-{key}-vram:\t{number}{unit[0]}\n"
    assert amd_kernel.parse_fdinfo(text) == ("0000:03:00.0", "7", number << unit[1])
    assert amd_kernel.parse_fdinfo(text.replace("drm-pdev", "other")) is None


@pytest.fixture
def radeon(tmp_path, monkeypatch):
    """A full card in sysfs, which reads 100% busy, and whose one process reads 0."""
    files = {
        "0000:03:00.0/mem_info_vram_total": 32 << 30,
        "0000:03:00.0/mem_info_vram_used": 31 << 30,
        "0000:03:00.0/gpu_busy_percent": 100,
        "0000:03:00.0/hwmon/hwmon3/temp1_input": 51000,
        "0000:03:00.0/power/runtime_status": "active",
        "kfd/kfd/topology/nodes/1/gpu_id": 41,
        "kfd/kfd/topology/nodes/1/properties": "location_id 768\ndomain 0\ngfx_target_version 120001",
        "kfd/kfd/proc/4242/vram_41": 0,
        "kfd/kfd/proc/pid:4242-id:1/vram_41": 5,
    }
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    (tmp_path / "drm/card1").mkdir(parents=True)
    (tmp_path / "drm/card1/device").symlink_to(tmp_path / "0000:03:00.0")
    monkeypatch.setattr(amd_kernel, "SYS_CLASS", tmp_path)
    monkeypatch.setattr(amd_kernel, "drm_clients", dict)
    monkeypatch.setattr(amd_smi, "_amdsmi", lambda: None)
    return tmp_path / "0000:03:00.0"


def test_a_full_card_whose_processes_read_zero_is_busy_and_unattributed(radeon):
    (card,) = amd.read().cards
    assert (card.arch, card.holders, card.unattributed_mib) == ("gfx1201", (), 31 * 1024)
    assert Gpu(SPEC, card=card).state() == "busy"


def test_an_idle_card_that_reads_full_use_is_free(radeon):
    (radeon / "mem_info_vram_used").write_text(f"{57 << 20}\n")
    assert Gpu(SPEC, card=amd.read().cards[0]).state() == "free"


def test_a_sleeping_radeon_is_not_woken(radeon, monkeypatch):
    (radeon / "power/runtime_status").write_text("suspended\n")
    monkeypatch.setattr(amd_smi, "read_reports", lambda: pytest.fail("amdsmi wakes every card"))
    assert amd.read().cards[0].temperature_c is None


def test_the_gaps_in_what_amdsmi_says_are_filled_from_the_kernel(radeon, monkeypatch):
    smi = SimpleNamespace(
        AmdSmiTemperatureType=SimpleNamespace(EDGE=0),
        AmdSmiTemperatureMetric=SimpleNamespace(CURRENT=0),
        amdsmi_get_processor_handles=lambda: [0],
        amdsmi_get_gpu_device_bdf=lambda _: "0000:03:00.0",
        amdsmi_get_gpu_vram_usage=lambda _: {"vram_total": "N/A", "vram_used": 0xFFFFFFFF},
        amdsmi_get_temp_metric=lambda *_: "N/A",
        amdsmi_get_power_info=lambda _: {"average_socket_power": 0xFFFF, "current_socket_power": 0xFFFFFFFF},
    )
    monkeypatch.setattr(amd_smi, "_amdsmi", lambda: smi)
    (card,) = amd.read().cards
    assert (card.total_mib, card.used_mib, card.temperature_c, card.power_w) == (32768, 31744, 51, None)


def test_a_driver_call_that_never_returns_is_left_behind_and_not_repeated(monkeypatch):
    released, calls = threading.Event(), []
    stuck = SimpleNamespace(read=lambda: calls.append(1) or released.wait())
    monkeypatch.setitem(sys.modules, "hostctl.agent.gpus.drivers.nvidia", stuck)
    monkeypatch.setattr(drivers, "_calls", {})
    readings = [drivers.read_cards(["nvidia"], timeout=0.05) for _ in range(2)]
    released.set()
    assert all("did not answer" in reading.problems["nvidia"] and not reading.cards for reading in readings)
    assert calls == [1]
