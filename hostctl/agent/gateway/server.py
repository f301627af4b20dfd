"""The gateway's process. It serves on a socket that systemd owns, and hands that to its successor on an upgrade.

SIGHUP starts the successor. Once that accepts, it takes over as the unit's main process and sends SIGUSR1, on which
this one finishes what it has and leaves. If the successor fails to start, this one goes on.
"""

import asyncio
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from hostctl.agent.gateway.app import GatewayApp
from hostctl.agent.gateway.connections import IDLE_CONNECTION_S, ClientConnection
from hostctl.agent.gateway.proxy import IS_LAST
from hostctl.agent.gateway.sessions import notice_dead_peers
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.state.paths import Paths

_LISTENING_FD = 3
_BACKLOG = 1024
_SILENT_CLIENT_S = 120
# A client may be about to use a connection that it has kept, so one is closed only after this long without a request.
_GRACE_S = {signal.SIGUSR1: IDLE_CONNECTION_S, signal.SIGTERM: 0.5}
_POLL_S = 0.05


class GatewayServer:
    def __init__(self, gateway: GatewayApp) -> None:
        self._gateway = gateway
        self._is_leaving = False
        self._requests = 0
        self._last_request = 0.0
        self._grace_s = 0.0
        self._told_to_leave = asyncio.Event()
        # Its own messages about a malformed request quote that request, which may hold a key or a prompt.
        logging.getLogger("aiohttp.server").addFilter(_is_not_about_a_bad_request)
        self._http = web.Server(self._handle, handler_cancellation=True)
        self._connections: dict[ClientConnection, None] = {}

    def leave(self, grace_s: float) -> None:
        self._grace_s = grace_s
        self._gateway.scheduler.is_leaving = True
        self._told_to_leave.set()

    async def serve(self, listener: socket.socket, on_ready: Callable[[], None] = lambda: None) -> None:
        """Serve until `leave`, and then until the last request has been answered."""
        notice_dead_peers(listener, _SILENT_CLIENT_S)
        server = await asyncio.get_running_loop().create_server(self._accept, sock=listener, backlog=_BACKLOG)
        on_ready()
        following = asyncio.create_task(self._gateway.follow_changes())
        idling = asyncio.create_task(self._gateway.idle_services())
        leaving = asyncio.create_task(self._told_to_leave.wait())
        done, _ = await asyncio.wait([following, idling, leaving], return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()  # A task that has crashed ends the process, which systemd starts again.
        idling.cancel()
        await _stop_accepting(server, listener)
        await self._finish()
        following.cancel()
        await self._gateway.close()

    def _accept(self) -> asyncio.BaseProtocol:
        return ClientConnection(self._http, self._connections)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = request.protocol
        assert isinstance(connection, ClientConnection)
        connection.begin_request()
        request[IS_LAST] = self._is_leaving
        self._requests += 1
        try:
            response = await self._gateway.handle(request)
        finally:
            self._requests -= 1
            self._last_request = time.monotonic()
        connection.end_request(had_a_key=response.status not in (401, 403) and request.path != "/health")
        # Once its headers have gone, it is too late to tell the client.
        if self._is_leaving and not response.prepared:
            response.force_close()
        return response

    async def _finish(self) -> None:
        self._is_leaving = True
        self._last_request = time.monotonic()
        while self._http.connections:
            if not self._requests and time.monotonic() - self._last_request >= self._grace_s:
                break
            await asyncio.sleep(_POLL_S)
        self._http.pre_shutdown()
        await self._http.shutdown(_SILENT_CLIENT_S)


def main(paths: Paths, predecessor: int | None) -> None:
    logging.basicConfig(format="%(message)s")
    asyncio.run(_run(paths, predecessor))


async def _run(paths: Paths, predecessor: int | None) -> None:
    server = GatewayServer(GatewayApp(paths))
    loop = asyncio.get_running_loop()
    for number, grace_s in _GRACE_S.items():
        loop.add_signal_handler(number, server.leave, grace_s)
    loop.add_signal_handler(signal.SIGHUP, _start_successor, paths)
    await server.serve(socket.socket(fileno=os.dup(_LISTENING_FD)), on_ready=lambda: _take_over(predecessor))


def _take_over(predecessor: int | None) -> None:
    _notify_systemd(f"MAINPID={os.getpid()}\nREADY=1")
    if predecessor:
        with suppress(ProcessLookupError):
            os.kill(predecessor, signal.SIGUSR1)


async def _stop_accepting(server: asyncio.AbstractServer, listener: socket.socket) -> None:
    """Closing a server drops any connection that it has accepted and not yet set up, so those get a moment first."""
    asyncio.get_running_loop().remove_reader(listener)
    await asyncio.sleep(_POLL_S)
    server.close()


def _start_successor(paths: Paths) -> None:
    # The shell leaves it an orphan, and so a child of systemd, which then notices if it dies.
    command = [sys.executable, "-I", "-S", str(GatewayPaths(paths).link), str(os.getpid())]
    subprocess.run(["/bin/sh", "-c", '"$@" &', "sh", *command], pass_fds=[_LISTENING_FD], check=False)


def _notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.sendto(message.encode(), address)


def _is_not_about_a_bad_request(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))
