"""Passing one request on, and its answer back as it comes."""

import io
from collections.abc import Iterable, Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from hostctl.agent.gateway.answer_meter import AnswerMeter
from hostctl.agent.gateway.refusals import HttpRefusal

# A gateway serves a request that has this header from its own host alone, so no request makes two hops.
FORWARDED_HEADER = "X-Hostctl-Forwarded"
# The server sets it on a request whose answer must tell the client to connect afresh, and so reach the new process.
IS_LAST = web.RequestKey("is_last", bool)
_HOP_BY_HOP = {
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
}
_NOT_PASSED_ON = {*_HOP_BY_HOP, "host", "content-length", "expect", "authorization", "x-api-key", "x-hostctl-forwarded"}
# An answer of a known length up to this goes back in one write.
_SMALL_ANSWER = 1 << 16
_LARGE_REQUEST = 1 << 20


class NotConnected(Exception):
    """Nothing took the request, so it is safe to send it elsewhere, or again."""


class WentAway(NotConnected):
    """The server hung up on the request, and no longer listens. The request may be what brought it down."""


async def send(
    session: aiohttp.ClientSession, request: web.BaseRequest, url: str, body: bytes, added: Mapping[str, str]
) -> aiohttp.ClientResponse:
    """Send a request on without its caller's key, and return the answer once its headers have come.

    If the server hangs up without an answer and still listens, the request is sent once more. Raises NotConnected, or
    HttpRefusal if it hangs up again.
    """
    headers = [*_without(request.raw_headers, _NOT_PASSED_ON), *added.items()]
    names = {name.lower() for name, _ in headers}
    # aiohttp would otherwise ask for a compressed answer, and call a body without a type binary.
    if "accept-encoding" not in names:
        headers.append(("Accept-Encoding", "identity"))
    skipped = ["Content-Type"] if body and "content-type" not in names else None
    target = URL(url, encoded=True)
    # The first try may meet a kept connection that the server has just closed.
    for attempt in range(2):
        try:
            return await session.request(
                request.method,
                target,
                headers=headers,
                data=_as_payload(body),
                allow_redirects=False,
                skip_auto_headers=skipped,
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            if attempt > 0:
                raise WentAway from None
            raise NotConnected from None
        except aiohttp.ClientConnectionError:
            continue
        except aiohttp.ClientError:
            break
    raise no_answer()


async def relay(
    request: web.BaseRequest, answer: aiohttp.ClientResponse, prefix: str = "", meter: AnswerMeter | None = None
) -> web.StreamResponse:
    """Pass an answer back. If the client leaves, the server's connection is closed, which cancels its work.

    `prefix` is the path under which the client sees the server, for its redirects. `meter` is shown each piece.
    """
    headers = _without(answer.raw_headers, _HOP_BY_HOP)
    if prefix and answer.headers.get("Location", "").startswith("/"):
        headers = _without(answer.raw_headers, {*_HOP_BY_HOP, "location"})
        headers.append(("Location", prefix + answer.headers["Location"]))
    try:
        if answer.content_length is not None and answer.content_length <= _SMALL_ANSWER:
            body = await answer.read()
            if meter:
                meter.note(body)
            return web.Response(status=answer.status, headers=headers, body=body)
        response = web.StreamResponse(status=answer.status, headers=headers)
        if request.get(IS_LAST):
            response.force_close()
        await _stream(request, answer, response, meter)
        return response
    except aiohttp.ClientError:
        raise no_answer() from None
    finally:
        # An answer that was read to its end has given its connection back already.
        answer.close()


async def _stream(
    request: web.BaseRequest, answer: aiohttp.ClientResponse, response: web.StreamResponse, meter: AnswerMeter | None
) -> None:
    if meter:
        meter.is_stream = answer.content_type == "text/event-stream"
    try:
        await response.prepare(request)
        while chunk := await answer.content.readany():
            if meter:
                meter.note(chunk)
            await response.write(chunk)
    except (aiohttp.ClientError, ConnectionError):
        # Half an answer must not end as a whole one does.
        if request.transport:
            request.transport.close()


def _as_payload(body: bytes) -> bytes | io.BytesIO | None:
    """A large body goes in pieces, since the socket's buffer would otherwise take a copy of it all."""
    if len(body) > _LARGE_REQUEST:
        return io.BytesIO(body)
    return body or None


def _without(headers: Iterable[tuple[bytes, bytes]], unwanted: set[str]) -> list[tuple[str, str]]:
    """It works on plain pairs, since aiohttp's own mapping is the slowest part of a request in pure Python."""
    decoded = [(name.decode(), value.decode(errors="replace")) for name, value in headers]
    return [(name, value) for name, value in decoded if name.lower() not in unwanted]


def no_answer() -> HttpRefusal:
    message = "The model's server hung up, or did not speak HTTP. `hostctl logs` shows its last lines."
    return HttpRefusal(502, "bad_gateway", message)
