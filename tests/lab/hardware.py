"""The simulated cards, and the faults that a test can switch on. Nothing here has measured real hardware."""


def nvidia(model, arch, memory_mib, pci, number, *, device_id, speed=1, unified=False):
    return {
        "vendor": "nvidia",
        "model": model,
        "arch": arch,
        "memory_mib": memory_mib,
        "pci": pci,
        "uuid": f"GPU-{str(number) * 8}-2222-3333-4444-555555555555",
        "device_id": device_id,
        "speed": speed,
        "unified": unified,
        "reserved_mib": 0 if unified else 320,
        "idle_mib": 0,
    }


def amd(model, arch, memory_mib, pci, unique_id, *, device_id, kfd_id, compute_units):
    return {
        "vendor": "amd",
        "model": model,
        "arch": arch,
        "memory_mib": memory_mib,
        "pci": pci,
        "uuid": f"GPU-{unique_id:016x}" if unique_id else "GPU-XX",
        "unique_id": unique_id,
        "device_id": device_id,
        "kfd_id": kfd_id,
        "compute_units": compute_units,
        "unified": False,
        "reserved_mib": 0,
        "idle_mib": 57,
    }


def r9700(pci, unique_id, kfd_id):
    model = "AMD Radeon AI PRO R9700"
    return amd(model, "gfx1201", 32624, pci, unique_id, device_id="0x7551", kfd_id=kfd_id, compute_units=64)


RTX_3090 = nvidia("NVIDIA GeForce RTX 3090", "sm_86", 24576, "0000:01:00.0", 1, device_id="0x2204")
RTX_4090 = nvidia("NVIDIA GeForce RTX 4090", "sm_89", 24564, "0000:02:00.0", 2, device_id="0x2684", speed=2)
GB10 = nvidia("NVIDIA GB10", "sm_121", 122570, "000f:01:00.0", 3, device_id="0x2e12", unified=True)
R9700_A = r9700("0000:03:00.0", 0xA1B2C3D4E5F60003, 41003)
R9700_B = r9700("0000:07:00.0", 0xA1B2C3D4E5F60007, 41007)
IGPU = amd("AMD Radeon Graphics", "gfx1036", 2048, "0000:0e:00.0", 0, device_id="0x164e", kfd_id=9014, compute_units=2)
STRIX_HALO = amd(
    "AMD Radeon 8060S", "gfx1151", 126976, "0000:c5:00.0", 0, device_id="0x1586", kfd_id=7001, compute_units=40
) | {"unified": True, "carve_out_mib": 512, "gtt_mib": 112640}

CARDS = {
    "dankserver": [RTX_3090],
    "donherm": [R9700_A, R9700_B, IGPU],
    "spark": [GB10],
    "halo": [STRIX_HALO],
    # CUDA numbers the faster card first, and NVML goes by PCI address.
    "twins": [RTX_3090, RTX_4090],
}

# What `hostctl_gpus` says of each.
DECLARED = {
    "dankserver": {"rtx3090": {"vendor": "nvidia", "arch": "sm_86", "memory": "24 GiB"}},
    "donherm": {
        "r9700-a": {"vendor": "amd", "arch": "gfx1201", "memory": "32 GiB", "pci": R9700_A["pci"]},
        "r9700-b": {"vendor": "amd", "arch": "gfx1201", "memory": "32 GiB", "pci": R9700_B["pci"]},
    },
    "spark": {"gb10": {"vendor": "nvidia", "arch": "sm_121", "memory": "119 GiB", "unified": True}},
    "halo": {"apu": {"vendor": "amd", "arch": "gfx1151", "memory": "110 GiB", "unified": True}},
    "twins": {
        "rtx3090": {"vendor": "nvidia", "arch": "sm_86", "memory": "24 GiB", "pci": RTX_3090["pci"]},
        "rtx4090": {"vendor": "nvidia", "arch": "sm_89", "memory": "24 GiB", "pci": RTX_4090["pci"]},
    },
}

NO_FAULTS = {
    "driver": "ok",  # or mismatch, absent, or hang: a call that never returns
    "driver_delay_s": 0,  # the driver is absent for this long from now, and after each boot
    "lost": [],  # PCI addresses that fell off the bus
    "suspended": [],  # PCI addresses of Radeons that are asleep
    "order": [],  # every PCI address, in the order that the driver finds them
    "process_figures": True,  # False: holders are listed without their memory
    "release_delay_s": 0,  # memory falls this long after its holder exits
    "unattributed_mib": 0,  # in use on each card by no process
    "gb10_lies": False,  # its memory call succeeds, and says that nothing is in use
    "system_mib": 4096,  # unified memory in use by the rest of the system, which lowers MemAvailable
    "amdsmi": "ok",  # or missing, broken (its import prints and raises KeyError), or blind (it lists no process)
}
