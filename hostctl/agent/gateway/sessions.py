"""HTTP clients that keep nothing from an answer, and time nothing out but a connection."""

import socket
from typing import Any

import aiohttp

_CONNECT_TIMEOUT_S = 3
# Engines close an idle connection after 5 s, and a request must not meet one as it closes.
_KEEP_ALIVE_S = 2
_SILENT_HOST_S = 20
# This is Linux's number. The Pythons of uv and conda may be built without its name.
_TCP_USER_TIMEOUT = 18


def new_session() -> aiohttp.ClientSession:
    # TLS is spoken only to an engine on this host, whose certificate is for its public name.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_S, socket_factory=_new_socket, ssl=False)
    return aiohttp.ClientSession(
        connector=connector,
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
    )


def notice_dead_peers(connection: socket.socket, seconds: int) -> None:
    """Have the kernel end a connection whose other end has lost power, or has taken no data, for this long."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, seconds // 2)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, seconds // 4)
    connection.setsockopt(socket.IPPROTO_TCP, _TCP_USER_TIMEOUT, seconds * 1000)


def bearer(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def own_headers(key: str | None) -> dict[str, str]:
    """Return the headers for a request that the gateway makes of its own accord. It decompresses nothing."""
    return {**bearer(key), "Accept-Encoding": "identity"}


def _new_socket(address_info: tuple[Any, ...]) -> socket.socket:
    connection = socket.socket(*address_info[:3])
    notice_dead_peers(connection, _SILENT_HOST_S)
    return connection
