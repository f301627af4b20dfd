"""Watching a service's processes while it loads: whether they make headway, or are about to freeze the host."""

import os
import signal
import threading
import time
from collections import deque
from contextlib import suppress

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.processes import PROC, all_pids, cgroup_of, read_entry, read_process

# Unified memory that runs out hangs the host, with no OOM kill to save it.
UNIFIED_FLOOR_MIB = 2048
# Some engines take their whole cache in one step, so above this a steep fall says nothing.
_SAFE_MIB = 6144
_LOOK_AHEAD_S = 1.0
_POLL_S = 0.1
_SAMPLE_S = 1.0
# A load makes headway if it uses this share of a core, or if its memory and reads change by this much.
_BUSY_SHARE = 0.2
_BUSY_BYTES = 1 << 20


@frozen
class ProcessWork:
    cpu_s: float = 0
    size: int = 0
    """The bytes that are resident, and those that have been read from disk."""


class LoadMonitor(threading.Thread):
    """It starts at once, and is a thread because a request to the service can block for a long time."""

    def __init__(self, unit: str, *, unified: bool) -> None:
        super().__init__(daemon=True)
        self.aborted: Failure | None = None
        self._unit = unit
        self._unified = unified
        self._last_headway = time.monotonic()
        self._stopped = threading.Event()
        self.start()

    def stop(self) -> None:
        self._stopped.set()

    def idle_s(self) -> float:
        """Return how long the load has made no headway."""
        return time.monotonic() - self._last_headway

    def run(self) -> None:
        sampled_at = time.monotonic()
        work = ProcessWork()
        last_second = deque([(sampled_at, _available_mib())], maxlen=11)
        while not self._stopped.wait(_POLL_S):
            now = time.monotonic()
            if self._unified:
                available_mib = _available_mib()
                last_second.append((now, available_mib))
                then, earlier_mib = last_second[0]
                if about_to_freeze(earlier_mib, available_mib, now - then):
                    self._abort(available_mib)
                    return
            if now - sampled_at >= _SAMPLE_S:
                earlier = work
                work = read_work(unit_pids(self._unit))
                computes = work.cpu_s - earlier.cpu_s > _BUSY_SHARE * (now - sampled_at)
                if computes or abs(work.size - earlier.size) > _BUSY_BYTES:
                    self._last_headway = now
                sampled_at = now

    def _abort(self, available_mib: int) -> None:
        summary = f"its load was aborted with {available_mib} MiB of unified memory left, before it froze the host"
        self.aborted = Failure(summary, FailureCode.OUT_OF_MEMORY, hint="Give it a smaller share or context")
        for pid in unit_pids(self._unit):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def about_to_freeze(earlier_mib: int, available_mib: int, seconds: float) -> bool:
    """Whether memory is falling, and is under the floor or would run out before a kill could take effect."""
    fall_per_s = max(0, earlier_mib - available_mib) / max(seconds, _LOOK_AHEAD_S)
    danger_mib = max(UNIFIED_FLOOR_MIB, fall_per_s * _LOOK_AHEAD_S / 2)
    return available_mib < min(earlier_mib, _SAFE_MIB, danger_mib)


def unit_pids(unit: str) -> list[int]:
    """Return a unit's processes, with those of its containers and without this one."""
    pids = []
    for pid in all_pids():
        cgroup = cgroup_of(pid)
        in_its_container = ("docker" in cgroup or "libpod" in cgroup) and owner_of(pid).system_unit == unit
        if pid != os.getpid() and (in_its_container or unit in cgroup.split("/")):
            pids.append(pid)
    return pids


def is_alive(pid: int) -> bool:
    process = read_process(pid)
    return process is not None and not process.zombie


def _available_mib() -> int:
    kib = (PROC / "meminfo").read_text().partition("MemAvailable:")[2].split()[0]
    return int(kib) // 1024


def read_work(pids: list[int]) -> ProcessWork:
    ticks = 0
    size = 0
    for pid in pids:
        # These are the fields of proc_pid_stat(5) that follow the name.
        fields = read_entry(pid, "stat").rpartition(")")[2].split()
        if not fields:
            continue
        user_ticks, system_ticks, resident_pages = int(fields[11]), int(fields[12]), int(fields[21])
        ticks += user_ticks + system_ticks
        size += resident_pages * os.sysconf("SC_PAGE_SIZE")
        if bytes_read := read_entry(pid, "io").partition("read_bytes:")[2].split():
            size += int(bytes_read[0])
    return ProcessWork(ticks / os.sysconf("SC_CLK_TCK"), size)
