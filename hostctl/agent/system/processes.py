"""What /proc says about a process. Any of them may have gone by the time that it is read."""

import os
import pwd
from collections.abc import Iterator
from pathlib import Path

from hostctl.agent.frozen import frozen

PROC = Path("/proc")
_NAME_LIMIT = 15  # The kernel cuts a process's name here.


@frozen
class Process:
    pid: int
    name: str
    parent: int
    uid: int
    started: int
    """In clock ticks since the boot. With the PID, it identifies a process for good."""
    zombie: bool


def read_process(pid: int) -> Process | None:
    """Return None if there is no such process, or it is hidden from this user."""
    stat = read_entry(pid, "stat")
    status = read_entry(pid, "status")
    if not stat or not status:
        return None
    # The name is in brackets, and may itself hold brackets and spaces.
    name, _, rest = stat.partition("(")[2].rpartition(")")
    fields = rest.split()
    return Process(
        pid=pid,
        name=_whole_name(pid, name),
        parent=int(fields[1]),
        uid=int(status.partition("\nUid:")[2].split()[0]),
        started=int(fields[19]),
        zombie=fields[0] == "Z",
    )


def ancestors(pid: int) -> Iterator[Process]:
    """Yield its parent, then that one's, up to but without init."""
    process = read_process(pid)
    while process and process.parent > 1:
        process = read_process(process.parent)
        if process:
            yield process


def all_pids() -> list[int]:
    return [int(entry.name) for entry in os.scandir(PROC) if entry.name.isdigit()]


def command_line(pid: int) -> list[str]:
    """Return its arguments. They may hold secrets, so match them and never show them."""
    return read_entry(pid, "cmdline").split("\0")


def cgroup_of(pid: int) -> str:
    """Return its place in systemd's tree, under either version of cgroups."""
    rows = [line.split(":", 2) for line in read_entry(pid, "cgroup").splitlines()]
    paths = {row[1]: row[2] for row in rows if len(row) == 3}
    return max(paths.get("", ""), paths.get("name=systemd", ""), key=len)


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def read_entry(pid: int, name: str) -> str:
    """Return the text of /proc/PID/NAME, which is empty if that cannot be read."""
    try:
        return Path(PROC, str(pid), name).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _whole_name(pid: int, name: str) -> str:
    if len(name) < _NAME_LIMIT:
        return name
    program = command_line(pid)[0].partition(" ")[0].rpartition("/")[2]
    return program if program.startswith(name) else name
