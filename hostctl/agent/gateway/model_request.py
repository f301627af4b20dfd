"""A request for a model: the name that it asks for, and how it reads once that name is the engine's."""

import asyncio
from collections.abc import Sequence
from urllib.parse import unquote

from aiohttp import web

from hostctl.agent.frozen import frozen
from hostctl.agent.gateway.model_name import Mention, find_in_body, find_in_query
from hostctl.agent.gateway.names import replicas_named
from hostctl.agent.gateway.refusals import HttpRefusal, bad_request
from hostctl.agent.messages.routes import Offer

UPSTREAM = "/upstream/"
# Monitors poll these, which must neither wake a model nor keep one awake.
_POLLED_PATHS = ("/health", "/v1/health", "/metrics", "/models", "/v1/models")
# A larger body is searched in a thread, so that other answers go on streaming.
_LARGE_BODY = 1 << 18


@frozen(kw_only=True)
class ModelRequest:
    name: str
    path: str
    """As the engine gets it, and as it was sent: nothing in it is decoded."""
    prefix: str = ""
    """What came before that, for /upstream."""
    query: bytes
    body: bytes
    in_query: Mention | None = None
    in_body: Mention | None = None
    is_poll: bool = False

    def target(self, engine_name: str) -> str:
        query = self.in_query.replace(self.query, engine_name) if self.in_query else self.query
        return f"{self.path}?{query.decode(errors='surrogateescape')}" if query else self.path

    def body_for(self, engine_name: str) -> bytes:
        return self.in_body.replace(self.body, engine_name) if self.in_body else self.body


async def by_model_name(request: web.BaseRequest, body: bytes) -> ModelRequest:
    """Read the name from the body, or else from the query. Raises HttpRefusal if neither has one."""
    content_type = request.headers.get("Content-Type", "")
    if len(body) > _LARGE_BODY:
        in_body = await asyncio.to_thread(find_in_body, body, content_type)
    else:
        in_body = find_in_body(body, content_type)
    query = _raw_query(request)
    in_query = find_in_query(query)
    mention = in_body or in_query
    if mention is None:
        raise _no_name(request, body)
    path = request.rel_url.raw_path
    if not path.startswith("/"):
        raise bad_request("The request's path must start with a slash.")
    return ModelRequest(
        name=mention.name,
        path=path,
        query=query,
        body=body,
        in_query=in_query,
        in_body=in_body,
        is_poll=_is_poll(request, path),
    )


def by_upstream_path(request: web.BaseRequest, body: bytes, offers: Sequence[Offer]) -> ModelRequest:
    """Read /upstream/NAME/... or /upstream/HOST/NAME/... Such a request passes as it is."""
    segments = request.rel_url.raw_path.removeprefix(UPSTREAM).split("/")
    length = 2 if replicas_named(unquote("/".join(segments[:2])), offers) else 1
    name = "/".join(segments[:length])
    path = request.rel_url.raw_path.removeprefix(UPSTREAM + name)
    return ModelRequest(
        name=unquote(name),
        path=path,
        prefix=UPSTREAM + name,
        query=_raw_query(request),
        body=body,
        is_poll=_is_poll(request, path),
    )


def _raw_query(request: web.BaseRequest) -> bytes:
    return request.rel_url.raw_query_string.encode(errors="surrogateescape")


def _is_poll(request: web.BaseRequest, path: str) -> bool:
    return request.method in ("GET", "HEAD") and path in _POLLED_PATHS


def _no_name(request: web.BaseRequest, body: bytes) -> HttpRefusal:
    if "Content-Encoding" in request.headers:
        return HttpRefusal(415, "compressed", "The gateway cannot find `model` in a compressed body. Send it as it is.")
    advice = "Give `model` in its JSON, form or query, or use /upstream/SERVICE/. /v1/models lists the names."
    if body:
        return bad_request(f"The request names no model. {advice}")
    return HttpRefusal(404, "not_found", f"The gateway has no such page, and the request names no model. {advice}")
