"""What the simulated driver shows through the kernel: device nodes, sysfs, KFD, fdinfo and meminfo."""

import grp
import os
import shutil
import stat
import subprocess
from pathlib import Path

RUN = Path("/run/gpu-sim")
SYS = RUN / "sys"
MIB = 1 << 20
NULL_DEVICE = os.makedev(1, 3)


def bind(source, target):
    subprocess.run(["mount", "--bind", source, target], check=False)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = RUN / "draft"
    draft.write_text(f"{text}\n")
    draft.replace(path)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def take_over(cards):
    """Lays our own trees over sysfs, which also hides any real card of this machine."""
    for folder in ("class", "bus/pci/devices"):
        (SYS / folder).mkdir(parents=True)
    for tree in ("class", "bus"):
        bind(SYS / tree, f"/sys/{tree}")
    if any(card["unified"] for card in cards):
        (RUN / "meminfo").write_text("")
        bind(RUN / "meminfo", "/proc/meminfo")


def enumerate_cards(cards, loaded):
    """The files that stay the same for as long as the driver is loaded."""
    for stale in [SYS / "class/drm", SYS / "class/kfd", *(SYS / "bus/pci/devices").iterdir()]:
        shutil.rmtree(stale, ignore_errors=True)
    for card in cards:
        describe_pci(card)
        for node in card["nodes"]:
            Path(node).unlink(missing_ok=True)
    for index, card in enumerate(cards if loaded else []):
        for node in card["nodes"]:
            make_node(Path(node))
        for name in (f"card{index}", f"renderD{128 + index}"):
            link(SYS / "class/drm" / name / "device", f"/sys/bus/pci/devices/{card['pci']}")
        if card["vendor"] == "amd":
            describe_amd(card, index)


def describe_pci(card):
    device, amd = SYS / "bus/pci/devices" / card["pci"], card["vendor"] == "amd"
    write(device / "vendor", "0x1002" if amd else "0x10de")
    write(device / "device", card["device_id"])
    write(device / "class", "0x030000")
    write(device / "uevent", f"DRIVER={'amdgpu' if amd else 'nvidia'}\nPCI_SLOT_NAME={card['pci']}")
    link(device / "driver", f"/sys/bus/pci/drivers/{'amdgpu' if amd else 'nvidia'}")


def make_node(node):
    if node.exists():
        return
    group = "root" if "nvidia" in node.name else "video" if node.name.startswith("card") else "render"
    node.parent.mkdir(exist_ok=True)
    os.mknod(node, stat.S_IFCHR, NULL_DEVICE)
    os.chown(node, 0, grp.getgrnam(group).gr_gid)
    node.chmod(0o666 if group == "root" else 0o660)


def describe_amd(card, index):
    device, nodes = SYS / "bus/pci/devices" / card["pci"], SYS / "class/kfd/kfd/topology/nodes"
    domain, bus, slot, function = (int(part, 16) for part in card["pci"].replace(".", ":").split(":"))
    major, minor, step = int(card["arch"][3:-2]), int(card["arch"][-2], 16), int(card["arch"][-1], 16)
    properties = {
        "cpu_cores_count": 0,
        "simd_count": card["compute_units"] * 2,
        "gfx_target_version": major * 10000 + minor * 100 + step,
        "vendor_id": 0x1002,
        "device_id": int(card["device_id"], 16),
        "location_id": bus << 8 | slot << 3 | function,
        "domain": domain,
        "drm_render_minor": 128 + index,
        "unique_id": card["unique_id"],
    }
    (SYS / "class/kfd/kfd/proc").mkdir(parents=True, exist_ok=True)
    write(nodes / "0/gpu_id", 0)
    write(nodes / "0/properties", "cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\nlocation_id 0\ndomain 0")
    write(nodes / f"{index + 1}/gpu_id", card["kfd_id"])
    write(nodes / f"{index + 1}/properties", "\n".join(f"{key} {value}" for key, value in properties.items()))
    write(device / "mem_info_vram_total", card.get("carve_out_mib", card["memory_mib"]) * MIB)
    write(device / "mem_info_gtt_total", card.get("gtt_mib", 16384) * MIB)
    write(device / "gpu_busy_percent", 0)
    write(device / f"hwmon/hwmon{index}/temp1_input", 38_000)
    write(device / f"hwmon/hwmon{index}/power1_average", 17_000_000)
    if card["unique_id"]:
        write(device / "unique_id", f"{card['unique_id']:016x}")


def pool_of(card):
    """An APU keeps a model in the host's memory, and next to nothing in its carve-out."""
    return "gtt" if "carve_out_mib" in card else "vram"


def show_amd_memory(cards, hang):
    """`cards` have their clients and their use. A graphics client does not go through KFD."""
    processes = SYS / "class/kfd/kfd/proc"
    computing = {str(client["pid"]) for card in cards for client in card["clients"] if client["kind"] != "graphics"}
    for gone in [folder for folder in processes.iterdir() if folder.name not in computing]:
        shutil.rmtree(gone)
    for card in cards:
        device = SYS / "bus/pci/devices" / card["pci"]
        write(device / "power/runtime_status", "suspended" if card["suspended"] else "active")
        in_gtt_mib = card["used_mib"] - card["idle_mib"] if pool_of(card) == "gtt" else 0
        write(device / "mem_info_gtt_used", in_gtt_mib * MIB)
        if hang or card["lost"]:
            (device / "mem_info_vram_used").unlink(missing_ok=True)
        else:
            write(device / "mem_info_vram_used", (card["used_mib"] - in_gtt_mib) * MIB)
        if hang:
            os.mkfifo(device / "mem_info_vram_used")
        for pid in computing:
            held = sum(client["mib"] for client in card["clients"] if str(client["pid"]) == pid)
            write(processes / pid / f"vram_{card['kfd_id']}", held * MIB)


def show_fdinfo(pid, cards, mib):
    """Adds amdgpu's lines for the render nodes that the process has open. The kernel drops the mount when it exits."""
    folder = RUN / "fdinfo" / str(pid)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, mode=0o500)
    os.chown(folder, Path(f"/proc/{pid}").stat().st_uid, -1)
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        lines = ["pos:\t0", "flags:\t0100002"]
        for card in cards:
            if str(descriptor.readlink()) == card["nodes"][-1]:
                lines += ["drm-driver:\tamdgpu", f"drm-client-id:\t{pid}", f"drm-pdev:\t{card['pci']}"]
                lines += [f"drm-{key}-{pool_of(card)}:\t{mib * 1024} KiB" for key in ("memory", "resident")]
        write(folder / descriptor.name, "\n".join(lines))
    bind(folder, f"/proc/{pid}/fdinfo")


def show_meminfo(total_mib, available_mib):
    figures = {"MemTotal": total_mib, "MemFree": available_mib, "MemAvailable": available_mib}
    figures |= dict.fromkeys(["Buffers", "Cached", "SwapTotal", "SwapFree", "Shmem", "SReclaimable"], 0)
    # In place and of one length, since the file is mounted and may be read meanwhile.
    with (RUN / "meminfo").open("r+") as meminfo:
        meminfo.write("".join(f"{key + ':':<15}{max(mib, 0) * 1024:>10} kB\n" for key, mib in figures.items()))
