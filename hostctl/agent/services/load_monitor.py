"""Watches a service's processes while it loads: whether they live, make headway, or are about to freeze the host."""

import os
import signal
import threading
import time
from contextlib import suppress

from hostctl.agent.system.files import text_of
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.processes import PROC, all_pids, cgroup_of, read_entry, read_process

# Unified memory that runs out hangs the host, with no OOM kill to save it.
UNIFIED_FLOOR_MIB = 2048
# vLLM and SGLang take their whole cache in one step, so above this a steep fall says nothing.
_SAFE_MIB = 6144
_LOOK_AHEAD_S = 1.0
_POLL_S = 0.1
_BUSY_SHARE = 0.2


def unit_pids(unit: str) -> list[int]:
    """Its processes, those of its containers too, without this one."""
    pids = []
    for pid in all_pids():
        cgroup = cgroup_of(pid)
        contained = ("docker" in cgroup or "libpod" in cgroup) and owner_of(pid).system_unit == unit
        if pid != os.getpid() and (contained or unit in cgroup.split("/")):
            pids.append(pid)
    return pids


def is_alive(pid: int) -> bool:
    process = read_process(pid)
    return process is not None and not process.zombie


def about_to_freeze(earlier_mib: int, available_mib: int, seconds: float) -> bool:
    """Under the floor, or falling fast enough to be out of memory before a kill could take effect."""
    fall = max(0, earlier_mib - available_mib) / max(seconds, _LOOK_AHEAD_S)
    return available_mib < min(earlier_mib, _SAFE_MIB, max(UNIFIED_FLOOR_MIB, fall * _LOOK_AHEAD_S / 2))


class Watch(threading.Thread):
    """A thread, because a request to the service can block for a long time."""

    def __init__(self, unit: str, *, unified: bool) -> None:
        super().__init__(daemon=True)
        self.unit, self.unified = unit, unified
        self.aborted: str | None = None
        self.last_headway = time.monotonic()
        self.done = threading.Event()
        self.start()

    def run(self) -> None:
        readings = [(time.monotonic(), _available_mib())]
        sampled, work = time.monotonic(), (0.0, 0)
        while not self.done.wait(_POLL_S):
            moment = time.monotonic()
            if self.unified:
                readings = [*readings[-10:], (moment, _available_mib())]
                if about_to_freeze(readings[0][1], readings[-1][1], moment - readings[0][0]):
                    return self._abort(readings[-1][1])
            if moment - sampled >= 1:
                before, work = work, _work(unit_pids(self.unit))
                if work[0] - before[0] > _BUSY_SHARE * (moment - sampled) or abs(work[1] - before[1]) > 1 << 20:
                    self.last_headway = moment
                sampled = moment
        return None

    def _abort(self, available_mib: int) -> None:
        self.aborted = (
            f"its load was aborted with {available_mib} MiB of unified memory left, before it froze the host. "
            "Give it a smaller share or context"
        )
        for pid in unit_pids(self.unit):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _available_mib() -> int:
    return int((text_of(PROC / "meminfo") or "").partition("MemAvailable:")[2].split()[0]) // 1024


def _work(pids: list[int]) -> tuple[float, int]:
    """CPU seconds, and bytes resident or read from disk."""
    ticks = size = 0
    for pid in pids:
        if fields := read_entry(pid, "stat").rpartition(")")[2].split():
            ticks += int(fields[11]) + int(fields[12])
            size += int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
            size += int((read_entry(pid, "io").partition("read_bytes:")[2].split() or ["0"])[0])
    return ticks / os.sysconf("SC_CLK_TCK"), size
