"""A stop for an unmount, with systemd's answers SIMULATED. The lab has the real ones, but no disk to unplug."""

from types import SimpleNamespace

import pytest

from hostctl.agent.context import Context
from hostctl.agent.monitor.unmounts import are_back, stop_jobs_file, undo_stop_by_unmount
from hostctl.agent.state.paths import Paths, wanted_unit
from tests.unit.agent.fake_host import own

MOUNT = r"mnt-my\x2dnas.mount"
CAME_AT = "ActiveEnterTimestampMonotonic"
LEFT_AT = "ActiveExitTimestampMonotonic"
DOWN_AT = "InactiveEnterTimestampMonotonic"


def host_with(root, units, orders=None):
    def show(names, properties):
        return {name: {"ActiveState": "inactive", "Job": ""} | units[name] for name in names}

    systemd = SimpleNamespace(show=show, systemctl=lambda *words, check: orders.append(words[-1]))
    return Context(paths=Paths(root), systemd=systemd)


def at(seconds):
    return str(int(seconds * 1e6))


@pytest.mark.parametrize(
    ("jobs", "down_at", "unmounted_at", "expected"),
    [
        pytest.param(f"7 {MOUNT} stop waiting\n", 105, 105, (MOUNT,), id="for the unmount"),
        pytest.param("", 100.1, 100.2, (), id="by hand, and then unmounted"),
        pytest.param("7 media.mount stop waiting\n", 105, 0, (), id="beside another unmount"),
        pytest.param(f"7 {MOUNT} start running\n", 105, 0, (), id="beside a mount"),
        pytest.param("", 50, 100, (MOUNT,), id="down at the unmount"),
        pytest.param("", 50, 110, (), id="down, stopped by hand, and then unmounted"),
    ],
)
def test_only_a_stop_for_a_needed_mount_is_undone(tmp_path, jobs, down_at, unmounted_at, expected):
    units = {
        "chat.service": {"Requires": r'system.slice "mnt-my\\x2dnas.mount"', DOWN_AT: at(down_at)},
        wanted_unit("chat"): {LEFT_AT: at(100)},
        MOUNT: {LEFT_AT: at(unmounted_at)},
    }
    started = []
    context = host_with(tmp_path, units, started)
    file = stop_jobs_file(context.paths, "chat")
    file.parent.mkdir(parents=True)
    file.write_text(jobs)

    assert undo_stop_by_unmount(context, own("chat")) == expected
    assert started == [wanted_unit("chat") for _ in expected]
    assert not file.exists()


@pytest.mark.parametrize(
    ("mount", "source", "expected"),
    [
        pytest.param({"ActiveState": "active"}, {}, True, id="mounted"),
        pytest.param({"ActiveState": "active", "Job": "7"}, {}, False, id="still going"),
        pytest.param({"TriggeredBy": "a.automount"}, {"ActiveState": "active"}, True, id="idle automount"),
        pytest.param({"TriggeredBy": "a.automount"}, {}, False, id="stopped automount"),
        pytest.param({"BindsTo": "a.device"}, {CAME_AT: at(5)}, False, id="unplugged"),
        pytest.param({"BindsTo": "a.device"}, {"ActiveState": "active", CAME_AT: at(200)}, True, id="plugged in"),
        pytest.param({"Requires": "a.device"}, {"ActiveState": "active", CAME_AT: at(5)}, False, id="by hand"),
    ],
)
def test_a_disk_that_somebody_unmounted_is_not_mounted_again(tmp_path, mount, source, expected):
    units = {MOUNT: mount | {LEFT_AT: at(100)}, "a.automount": source, "a.device": source}

    assert are_back(host_with(tmp_path, units), [MOUNT]) is expected
