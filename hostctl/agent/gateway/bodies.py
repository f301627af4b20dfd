"""Reading requests' bodies within limits of size, time and memory."""

import asyncio
import time

from aiohttp import web
from aiohttp.http import HttpProcessingError

from hostctl.agent.gateway.refusals import HttpRefusal, bad_request, too_large

MIB = 1 << 20
LARGEST_BODY = 100 * MIB
MOST_BYTES_HELD = 256 * MIB
# A body may fall silent for this long, and may be this far behind the slowest rate.
PATIENCE_S = 10.0
_SLOWEST_BYTES_PER_S = 8192


class BodyReader:
    """A body is kept until its answer ends, so that the request can wait, or go to a replica."""

    def __init__(self) -> None:
        self._bytes_held = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        """Return the body, which the caller must `release`, or raise HttpRefusal."""
        _check_size(request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        began = time.monotonic()
        chunks = []
        size = 0
        try:
            while not request.content.at_eof():
                chunk = await _next_chunk(request, began + PATIENCE_S + size / _SLOWEST_BYTES_PER_S)
                chunks.append(chunk)
                size += len(chunk)
                self._bytes_held += len(chunk)
                _check_size(size)
                if self._bytes_held > MOST_BYTES_HELD:
                    message = f"The gateway already holds {MOST_BYTES_HELD // MIB} MiB of requests. Try again shortly."
                    raise HttpRefusal(429, "too_many_requests", message, retry_after_s=5)
        except BaseException:
            self._bytes_held -= size
            raise
        return b"".join(chunks)

    def release(self, body: bytes) -> None:
        self._bytes_held -= len(body)


async def _next_chunk(request: web.BaseRequest, deadline: float) -> bytes:
    try:
        chunk = request.content.read_nowait()
        if chunk or request.content.at_eof():
            return chunk
        return await asyncio.wait_for(request.content.readany(), min(PATIENCE_S, deadline - time.monotonic()))
    except asyncio.TimeoutError:
        raise HttpRefusal(408, "request_timeout", "The request's body came too slowly. Send it again.") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise bad_request("The request's body is not valid HTTP.") from None


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise too_large(f"The request's body is over {LARGEST_BODY // MIB} MiB. Send less at once.")
