"""ASGI middleware that lets a server which has one API key take any of a list.

vLLM takes a list only among its arguments, and at least up to 0.28 it prints those into its log.
"""

import json
import os
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

Application = Callable[[dict[str, Any], Any, Any], Awaitable[None]]

KEYS_VARIABLE = "HOSTCTL_API_KEYS"
"""It holds a JSON list, of which the first is the server's own key."""


class AcceptKeys:
    """Presents the server's own key in place of any other of the list. The server still judges every request."""

    def __init__(self, app: Application) -> None:
        self.app = app
        self._keys: list[bytes] = [key.encode() for key in json.loads(os.environ[KEYS_VARIABLE])]

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        if "headers" in scope:
            scope = {**scope, "headers": [(name, self._translate(name, value)) for name, value in scope["headers"]]}
        await self.app(scope, receive, send)

    def _translate(self, name: bytes, value: bytes) -> bytes:
        scheme, _, sent = value.partition(b" ")
        if name != b"authorization" or scheme.lower() != b"bearer":
            return value
        if any(secrets.compare_digest(sent, key) for key in self._keys):
            return b"Bearer " + self._keys[0]
        return value
