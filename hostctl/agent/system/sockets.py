"""Who listens on a TCP port, and who is connected to it."""

import ipaddress
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from hostctl.agent.system.files import text_of
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.processes import PROC, all_pids, read_process

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_ESTABLISHED, _LISTENING = "01", "0A"
# They hold a port for a container or for a unit with a socket, and cannot take one that is in use.
_FORWARDERS = ("docker-proxy", "dockerd", "conmon", "rootlessport", "systemd")


def connections(port: int) -> set[str]:
    """The peers that are connected to this port now."""
    return {peer for _, state, peer, _ in _sockets(port) if state == _ESTABLISHED}


def listeners(listen: str, port: int) -> list[int]:
    """The processes that would take a connection meant for this address."""
    wanted = ipaddress.ip_address(listen)
    inodes = {
        f"socket:[{inode}]"
        for address, state, _, inode in _sockets(port)
        if state == _LISTENING and (address == wanted or address.is_unspecified or wanted.is_unspecified)
    }
    return [pid for pid in all_pids() if inodes & _open_files(pid)] if inodes else []


def strangers_on(listen: str, port: int, units: set[str], *, forwarded: bool) -> list[str]:
    """Listeners that belong to none of these units. With `forwarded`, a container engine's own are let pass."""
    found = []
    for process in filter(None, map(read_process, listeners(listen, port))):
        if (
            not (forwarded and process.name in _FORWARDERS)
            and (owner := owner_of(process.pid)).system_unit not in units
        ):
            found.append(f"{process.name} (pid {process.pid}), {owner.describe()}")
    return found


def listening(pid: int) -> list[tuple[int, str]]:
    """Each port and address at which this process listens, in the host's own network."""
    files = _open_files(pid)
    rows = [row[1].split(":") for row in _rows() if row[3] == _LISTENING and f"socket:[{row[9]}]" in files]
    return [(int(port, 16), str(_address(address))) for address, port in rows]


def _sockets(port: int) -> Iterator[tuple[Address, str, str, str]]:
    for _, local, peer, state, *rest in _rows():
        if local.endswith(f":{port:04X}"):
            yield _address(local.partition(":")[0]), state, peer, rest[5]


def _rows() -> Iterator[list[str]]:
    for table in ("tcp", "tcp6"):
        yield from map(str.split, (text_of(PROC / "net" / table) or "").splitlines()[1:])


def _address(digits: str) -> Address:
    """The kernel prints each 32 bits as a number in the machine's own byte order."""
    address = ipaddress.ip_address(
        b"".join(struct.pack("=I", int(digits[at : at + 8], 16)) for at in range(0, len(digits), 8))
    )
    return getattr(address, "ipv4_mapped", None) or address


def _open_files(pid: int) -> set[str]:
    targets = set()
    with suppress(OSError):
        for entry in os.scandir(PROC / str(pid) / "fd"):
            with suppress(OSError):
                targets.add(os.readlink(entry.path))  # noqa: PTH115
    return targets
