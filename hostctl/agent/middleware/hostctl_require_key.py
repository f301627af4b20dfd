"""ASGI middleware for a server whose API key guards /v1, and not the other paths that run its model."""

from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

_READING_METHODS = ("GET", "HEAD", "OPTIONS")
_GUARDED_PATH = "/v1/models"


class RequireKey:
    """Lets a request that does more than read go on only if the server would take its key on a path that it guards.

    The server judges the key, so this needs no copy of it. Health checks and metrics stay open.
    """

    def __init__(self, app: App) -> None:
        self.app = app

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if _is_unguarded(scope) and not await self._has_key(scope):
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 401, "headers": headers})
            await send({"type": "http.response.body", "body": b'{"error": "Unauthorized"}'})
        else:
            await self.app(scope, receive, send)

    async def _has_key(self, scope: Message) -> bool:
        statuses = []

        async def receive_nothing() -> Message:
            return {"type": "http.request", "body": b""}

        async def keep_status(message: Message) -> None:
            if message["type"] == "http.response.start":
                statuses.append(message["status"])

        headers = [header for header in scope["headers"] if header[0] == b"authorization"]
        question = {"method": "GET", "path": _GUARDED_PATH, "raw_path": _GUARDED_PATH.encode(), "query_string": b""}
        await self.app({**scope, **question, "headers": headers}, receive_nothing, keep_status)
        return statuses == [200]


def _is_unguarded(scope: Message) -> bool:
    if scope["type"] != "http" or scope["method"] in _READING_METHODS:
        return False
    return not scope["path"].startswith("/v1/")
