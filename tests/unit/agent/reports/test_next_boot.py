"""What a reboot would take away."""

import os
from types import SimpleNamespace

import pytest

from hostctl.agent.context import Context
from hostctl.agent.reports.next_boot import is_mounted_by_hand, kernel_without_driver
from hostctl.agent.state.paths import Paths


def test_only_a_driver_that_the_newest_kernel_has_lost_is_reported(tmp_path):
    kernels = {os.uname().release: "dkms/nvidia.ko:", "99.9-1": "dkms/nvidia.ko:", "99.10-1": "gpu/amdgpu.ko.zst:"}
    for kernel, modules in kernels.items():
        folder = tmp_path / "lib/modules" / kernel
        folder.mkdir(parents=True)
        (folder / "modules.dep").write_text(modules)
    context = Context(paths=Paths(tmp_path))

    assert kernel_without_driver(context, "nvidia") == "99.10-1"
    assert kernel_without_driver(context, "amd") is None


@pytest.mark.parametrize(
    ("fstab", "unit", "is_by_hand"),
    [
        ("", {}, True),
        ("/dev/sdb /mnt/my\\040models/ ext4 defaults\n", {}, False),
        ("#/dev/sdb /mnt/my\\040models ext4 defaults\n", {}, True),
        ("", {"FragmentPath": "/etc/systemd/system/models.mount"}, False),
        ("", {"FragmentPath": "/run/systemd/transient/models.mount", "Transient": "yes"}, True),
        ("", {"Type": "zfs"}, False),
    ],
)
def test_a_mount_comes_back_through_fstab_a_unit_or_zfs(tmp_path, fstab, unit, is_by_hand):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/fstab").write_text(fstab)
    systemd = SimpleNamespace(show=lambda units, properties: dict.fromkeys(units, unit))

    assert is_mounted_by_hand(Context(paths=Paths(tmp_path), systemd=systemd), "/mnt/my models") is is_by_hand
