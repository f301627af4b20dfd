"""Who listens on a TCP port, and who is connected to it."""

import ipaddress
import os
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from hostctl.agent.system.files import read_text
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.processes import PROC, all_pids, read_entry, read_process

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_ESTABLISHED = "01"
_CLOSED_BY_PEER = "08"
_LISTENING = "0A"
# These hold a port for a container or for a unit with a socket, and cannot take one that is in use.
_FORWARDERS = ("docker-proxy", "dockerd", "conmon", "rootlessport", "systemd")


class _Socket(NamedTuple):
    """A row of /proc/net/tcp, with its addresses as the kernel prints them."""

    address: str
    port: int
    peer: str
    state: str
    uid: int
    link: str
    """What a process's descriptor for it points to."""


def connections(port: int, pid: int | None = None) -> set[str]:
    """Return the peers that are connected to this port now, in the host's network or in that of a process."""
    return {socket.peer for socket in _sockets(pid) if socket.port == port and socket.state == _ESTABLISHED}


def connections_from_others(port: int, uid: int) -> set[str]:
    """Return the peers that are connected to this port now, but for the sockets of one user of this host."""
    sockets = [socket for socket in _sockets() if socket.state == _ESTABLISHED]
    own = {(_parse_address(socket.address), socket.port) for socket in sockets if socket.uid == uid}
    return {socket.peer for socket in sockets if socket.port == port and _parse_peer(socket.peer) not in own}


def links_on(ports: Collection[int]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the connections from or to these ports that are open, and those that only the other end has closed.

    Each is the peer's address, a space, and both ports.
    """
    found: dict[str, list[str]] = {_ESTABLISHED: [], _CLOSED_BY_PEER: []}
    for socket in _sockets():
        peer_address, peer_port = _parse_peer(socket.peer)
        if socket.state in found and (socket.port in ports or peer_port in ports):
            found[socket.state].append(f"{peer_address} {socket.port}-{peer_port}")
    return tuple(found[_ESTABLISHED]), tuple(found[_CLOSED_BY_PEER])


def listeners(listen: str, port: int) -> list[int]:
    """Return the processes that would take a connection meant for this address."""
    wanted = ipaddress.ip_address(listen)
    links = set()
    for socket in _sockets():
        if socket.port == port and socket.state == _LISTENING:
            address = _parse_address(socket.address)
            if address == wanted or address.is_unspecified or wanted.is_unspecified:
                links.add(socket.link)
    if not links:
        return []
    return [pid for pid in all_pids() if links & _open_files(pid)]


def strangers_on(listen: str, port: int, units: set[str], *, forwarded: bool) -> list[str]:
    """Describe the listeners that belong to none of these units. `forwarded` lets a container engine's pass."""
    found = []
    for pid in listeners(listen, port):
        process = read_process(pid)
        if process is None or (forwarded and process.name in _FORWARDERS):
            continue
        owner = owner_of(pid)
        if owner.system_unit not in units:
            found.append(f"{process.name} (pid {pid}), {owner.describe()}")
    return found


def listening(pid: int) -> list[tuple[int, str]]:
    """Return each port and address at which a process listens, in the host's own network."""
    files = _open_files(pid)
    sockets = [socket for socket in _sockets() if socket.state == _LISTENING and socket.link in files]
    return [(socket.port, str(_parse_address(socket.address))) for socket in sockets]


def _sockets(pid: int | None = None) -> Iterator[_Socket]:
    for table in ("tcp", "tcp6"):
        text = read_entry(pid, f"net/{table}") if pid else read_text(PROC / "net" / table)
        for row in (text or "").splitlines()[1:]:
            _, local, peer, state, _, _, _, uid, _, inode, *_ = row.split()
            address, _, port = local.partition(":")
            yield _Socket(address, int(port, 16), peer, state, int(uid), f"socket:[{inode}]")


def _parse_peer(peer: str) -> tuple[Address, int]:
    address, _, port = peer.partition(":")
    return _parse_address(address), int(port, 16)


def _parse_address(digits: str) -> Address:
    """The kernel prints each 32 bits as a number in the machine's own byte order."""
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    address = ipaddress.ip_address(b"".join(struct.pack("=I", word) for word in words))
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def _open_files(pid: int) -> set[str]:
    targets = set()
    with suppress(OSError):
        for entry in os.scandir(PROC / str(pid) / "fd"):
            with suppress(OSError):
                targets.add(os.readlink(entry.path))  # noqa: PTH115 (there are thousands, and Path is much slower)
    return targets
