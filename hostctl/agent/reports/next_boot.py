"""What a host has now and would lack after a reboot: a GPU's driver, or a mount."""

import os
import re
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.system.files import read_text

_DRIVER_MODULES = {"nvidia": "nvidia", "amd": "amdgpu"}


def kernel_without_driver(context: Context, vendor: str) -> str | None:
    """Return the newest kernel if it lacks the vendor's module and the running one has it, as when DKMS has failed."""
    modules = context.paths.root / "lib/modules"
    kernels = [listing.parent for listing in modules.glob("*/modules.dep")]
    if not kernels:
        return None
    newest = max(kernels, key=_version_numbers)
    if _has_driver(modules / os.uname().release, vendor) and not _has_driver(newest, vendor):
        return newest.name
    return None


def is_mounted_by_hand(context: Context, mount: str) -> bool:
    """Whether a mount has neither a line in fstab nor a unit. ZFS needs neither, since it mounts its own."""
    (unit,) = context.systemd.show([os.path.realpath(mount)], ["FragmentPath", "Type", "Transient"]).values()
    if unit.get("Type") == "zfs":
        return False
    if unit.get("FragmentPath") and unit.get("Transient") != "yes":
        return False
    return mount not in _fstab_mounts(context.paths.root / "etc/fstab")


def _version_numbers(kernel: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", kernel.name)]


def _has_driver(kernel: Path, vendor: str) -> bool:
    listing = read_text(kernel / "modules.dep") or ""
    return bool(re.search(rf"/{_DRIVER_MODULES[vendor]}(-current)?(-open)?\.ko", listing))


def _fstab_mounts(fstab: Path) -> set[str]:
    mounts = set()
    for line in (read_text(fstab) or "").splitlines():
        fields = line.split()
        if len(fields) > 1 and not fields[0].startswith("#"):
            mounts.add(fields[1].replace("\\040", " ").rstrip("/"))
    return mounts
