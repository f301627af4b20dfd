"""Telling a stop that systemd made to unmount a disk from one by hand, and when that disk can be had again.

Both take down the service's marker. So each unit's ExecStopPost= lists the jobs that are queued for mounts.
"""

from collections.abc import Sequence
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.paths import Paths, wanted_unit
from hostctl.agent.system.files import read_text
from hostctl.agent.system.systemd import Unit, is_running

_CAME_AT = "ActiveEnterTimestampMonotonic"
_LEFT_AT = "ActiveExitTimestampMonotonic"
_DOWN_AT = "InactiveEnterTimestampMonotonic"
_NEEDS = ("Requires", "BindsTo")
_SAME_MOMENT_S = 1


def stop_jobs_file(paths: Paths, service: str) -> Path:
    """The templates name this file too."""
    return paths.run / f"{service}.stop-jobs"


def undo_stop_by_unmount(context: Context, record: ServiceRecord) -> tuple[str, ...]:
    """If unmounts have taken down the marker of a service that is not running, start it and return their units."""
    file = stop_jobs_file(context.paths, record.name)
    # A line has a job's number, unit, type and state.
    jobs = [line.split() for line in (read_text(file) or "").splitlines()]
    stopping = {job[1] for job in jobs if job[2:3] == ["stop"]}
    names = [record.unit, wanted_unit(record.name)]
    unit, marker = context.systemd.show(names, ["ActiveState", "Job", _LEFT_AT, _DOWN_AT, *_NEEDS]).values()
    file.unlink(missing_ok=True)
    if is_running(marker):
        return ()

    needed = _needed(unit, ".mount")
    stopped_at = _seconds(marker, _LEFT_AT)
    if _seconds(unit, _DOWN_AT) < stopped_at:
        # It was down already, so nothing ran at the stop, and the mount did not have to wait for it.
        for name, mount in context.systemd.show(needed, [_LEFT_AT]).items():
            if abs(_seconds(mount, _LEFT_AT) - stopped_at) < _SAME_MOMENT_S:
                stopping.add(name)
    unmounts = tuple(name for name in needed if name in stopping)
    if unmounts:
        context.systemd.systemctl("start", "--", wanted_unit(record.name), check=False)
    return unmounts


def are_back(context: Context, mounts: Sequence[str]) -> bool:
    """Whether a start may go ahead. It would mount them, and a disk that somebody has unmounted must stay so."""
    shown = context.systemd.show(mounts, ["ActiveState", "Job", "TriggeredBy", _LEFT_AT, *_NEEDS])
    return all(_is_back(context, mount) for mount in shown.values())


def _is_back(context: Context, mount: Unit) -> bool:
    """Whether it is mounted, is mounted on demand, or is on a disk that has been plugged in again."""
    if mount["Job"]:
        return False
    if mount["ActiveState"] == "active":
        return True
    automounts = _names(mount, "TriggeredBy")
    sources = context.systemd.show([*automounts, *_needed(mount, ".device")], ["ActiveState", _CAME_AT])
    for name, source in sources.items():
        is_new = _seconds(source, _CAME_AT) > _seconds(mount, _LEFT_AT)
        if source["ActiveState"] == "active" and (name in automounts or is_new):
            return True
    return False


def _needed(unit: Unit, suffix: str) -> list[str]:
    names = [name for key in _NEEDS for name in _names(unit, key)]
    return sorted({name for name in names if name.endswith(suffix)})


def _names(unit: Unit, key: str) -> list[str]:
    """systemd quotes a name that has an escape in it, as that of /mnt/my-models has."""
    return [word.strip('"').replace("\\\\", "\\") for word in unit.get(key, "").split()]


def _seconds(unit: Unit, timestamp: str) -> float:
    return int(unit.get(timestamp, 0)) / 1e6
