"""The one HTTP exchange that is common enough to do without a library: a GET whose status is all that matters."""

import socket
from collections.abc import Mapping
from contextlib import suppress

_LONGEST_LINE = 1024
_LARGEST_REPLY = 1 << 20


def answers_200(address: tuple[str, int], path: str, headers: Mapping[str, str], timeout: float) -> bool:
    """Return whether a GET to an IP address gives the status 200. Raises OSError if there is no answer."""
    ip, port = address
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    host = f"[{ip}]" if ":" in ip else ip
    lines = [f"GET {path} HTTP/1.1", f"Host: {host}:{port}", "Connection: close"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    if not all(line.isascii() and line.isprintable() for line in lines):
        return False
    with socket.socket(family) as connection, connection.makefile("rb") as reply:
        connection.settimeout(timeout)
        connection.connect(address)
        connection.sendall("\r\n".join([*lines, "", ""]).encode())
        status_line = reply.readline(_LONGEST_LINE)
        # To close with the rest unread would reset the connection, and some servers log that.
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
            reply.read(_LARGEST_REPLY)
    return status_line.split()[:2] in ([b"HTTP/1.0", b"200"], [b"HTTP/1.1", b"200"])
