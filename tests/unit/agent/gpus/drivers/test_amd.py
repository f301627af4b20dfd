"""What the amdgpu driver's files and amdsmi's calls are taken to mean."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.gpus.drivers import amd, amd_kernel, amd_smi
from hostctl.agent.gpus.drivers.matching import find_card
from hostctl.agent.gpus.occupancy import HostGpu
from hostctl.agent.messages.service import GpuSpec
from hostctl.agent.system import processes

SPEC = GpuSpec(name="card", vendor="amd")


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
    monkeypatch.setattr(amd_smi, "_load_amdsmi", lambda: None)
    return tmp_path / "0000:03:00.0"


def test_a_full_card_whose_processes_read_zero_is_busy_and_unattributed(radeon):
    (card,) = amd.read().cards
    assert (card.arch, card.holders, card.unattributed_mib) == ("gfx1201", (), 31 * 1024)
    assert HostGpu(SPEC, card=card).state() == "busy"


def test_an_idle_card_that_reads_full_use_is_free(radeon):
    (radeon / "mem_info_vram_used").write_text(f"{57 << 20}\n")
    assert HostGpu(SPEC, card=amd.read().cards[0]).state() == "free"


def test_a_sleeping_radeon_is_not_woken(radeon, monkeypatch):
    (radeon / "power/runtime_status").write_text("suspended\n")
    monkeypatch.setattr(amd_smi, "read_cards", lambda: pytest.fail("amdsmi wakes every card"))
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
    monkeypatch.setattr(amd_smi, "_load_amdsmi", lambda: smi)
    (card,) = amd.read().cards
    assert (card.total_mib, card.used_mib, card.temperature_c, card.power_w) == (32768, 31744, 51, None)


def test_a_process_that_only_amdsmi_still_lists_is_no_holder(radeon, monkeypatch):
    smi = SimpleNamespace(
        AmdSmiTemperatureType=SimpleNamespace(EDGE=0),
        AmdSmiTemperatureMetric=SimpleNamespace(CURRENT=0),
        amdsmi_get_processor_handles=lambda: [0],
        amdsmi_get_gpu_device_bdf=lambda _: "0000:03:00.0",
        amdsmi_get_gpu_process_list=lambda _: [{"pid": 4000000, "memory_usage": {"vram_mem": 22 << 30}}],
    )
    monkeypatch.setattr(amd_smi, "_load_amdsmi", lambda: smi)
    assert amd.read().cards[0].holders == ()


@pytest.mark.parametrize(("target", "declared"), [(110501, False), (110003, True)])
def test_an_apu_is_measured_by_its_gtt_and_what_the_host_has_left(radeon, tmp_path, monkeypatch, target, declared):
    pools = {"vram_total": 512, "vram_used": 412, "gtt_total": 110 * 1024, "gtt_used": 60 * 1024}
    for name, mib in pools.items():
        (radeon / f"mem_info_{name}").write_text(f"{mib << 20}\n")
    (tmp_path / "kfd/kfd/topology/nodes/1/properties").write_text(f"location_id 768\ngfx_target_version {target}")
    (tmp_path / "meminfo").write_text(f"MemTotal: {124 << 20} kB\nMemAvailable: {40 << 20} kB\n")
    monkeypatch.setattr(processes, "PROC", tmp_path)
    fdinfo = f"drm-pdev: 0000:03:00.0\ndrm-client-id: 7\ndrm-memory-vram: 5 MiB\ndrm-memory-gtt: {60 << 20} KiB"

    def drm_clients(**options):
        return {"0000:03:00.0": {77: amd_kernel.parse_fdinfo(fdinfo, **options).held_bytes}}

    monkeypatch.setattr(amd_kernel, "drm_clients", drm_clients)
    spec = GpuSpec(name="apu", vendor="amd", unified=declared)

    card = find_card(spec, amd.read().cards)

    assert (card.unified, card.total_mib, card.available_mib) == (True, 512 + 110 * 1024, 100 + 40 * 1024)
    assert card.attributed_mib == 5 + 60 * 1024
    assert HostGpu(spec, card=card).state() == "busy"
