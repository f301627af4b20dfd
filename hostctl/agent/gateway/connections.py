"""Clients' connections: how many may be open, and how long each may take over a request's headers."""

import asyncio

from aiohttp import web

from hostctl.agent.gateway.refusals import HttpRefusal

MOST_CONNECTIONS = 1024
HEADER_TIMEOUT_S = 10.0
IDLE_CONNECTION_S = 30.0
_MOST_HEADERS = 64
# Closing at once, with its request unread, would reset the connection before the client had its refusal.
_LINGER_S = 1.0


class ClientConnection(web.RequestHandler):
    def __init__(self, server: web.Server, open_connections: dict["ClientConnection", None]) -> None:
        """`open_connections` is shared by all of a server's connections, and has the oldest first."""
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            keepalive_timeout=IDLE_CONNECTION_S,
            max_headers=_MOST_HEADERS,
        )
        self._open_connections = open_connections
        self._has_request = False
        self._has_shown_a_key = False
        self._is_refused = False
        self._header_timer: asyncio.TimerHandle | None = None

    def begin_request(self) -> None:
        self._has_request = True
        self._stop_header_timer()

    def end_request(self, *, had_a_key: bool) -> None:
        self._has_request = False
        if had_a_key:
            self._has_shown_a_key = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._open_connections[self] = None
        self._start_header_timer()
        if len(self._open_connections) > MOST_CONNECTIONS:
            # The oldest that has shown no key gives way, so that such connections cannot lock out a client with one.
            spare = next(each for each in self._open_connections if not each._has_request and not each._has_shown_a_key)
            message = f"{MOST_CONNECTIONS} connections are open already. Try again shortly."
            spare._refuse(HttpRefusal(429, "too_many_requests", message, retry_after_s=5))

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        if data and not self._has_request:
            self._start_header_timer()
        super().data_received(data)

    def connection_lost(self, exc: BaseException | None) -> None:
        self._open_connections.pop(self, None)
        self._stop_header_timer()
        super().connection_lost(exc)

    def _start_header_timer(self) -> None:
        if self._header_timer is None:
            self._header_timer = asyncio.get_running_loop().call_later(HEADER_TIMEOUT_S, self._refuse_as_slow)

    def _stop_header_timer(self) -> None:
        if self._header_timer:
            self._header_timer.cancel()
            self._header_timer = None

    def _refuse_as_slow(self) -> None:
        self._refuse(HttpRefusal(408, "request_timeout", "The request's headers came too slowly. Send it again."))

    def _refuse(self, refusal: HttpRefusal) -> None:
        self._is_refused = True
        self._open_connections.pop(self, None)
        self._stop_header_timer()
        if self.transport:
            self.transport.write(refusal.as_last_message())
            asyncio.get_running_loop().call_later(_LINGER_S, self.transport.abort)
