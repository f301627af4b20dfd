"""The gateway's paths. Each request comes to `GatewayApp.handle`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from hostctl.agent.gateway.bodies import BodyReader
from hostctl.agent.gateway.browsers import refuse_other_sites
from hostctl.agent.gateway.dispatcher import Dispatcher, Exchange
from hostctl.agent.gateway.helper_client import ask_helper
from hostctl.agent.gateway.host_metrics import HostCollector
from hostctl.agent.gateway.keys import identify
from hostctl.agent.gateway.local_routes import LocalRoutes
from hostctl.agent.gateway.metrics import GatewayMetrics
from hostctl.agent.gateway.model_request import UPSTREAM, by_model_name, by_upstream_path
from hostctl.agent.gateway.names import all_names, replicas_named
from hostctl.agent.gateway.page import PAGE_HEADERS, render_page
from hostctl.agent.gateway.peers import OFFERS_PATH, Peers
from hostctl.agent.gateway.refusals import HttpRefusal, Unavailable, bad_request, unknown_model
from hostctl.agent.gateway.scheduler import Scheduler, Ticket
from hostctl.agent.gateway.views import VIEW_PATH, Views
from hostctl.agent.gateway.watched_file import WatchedFile
from hostctl.agent.messages.codec import Json, encode
from hostctl.agent.messages.gateway import GatewayConfig
from hostctl.agent.messages.routes import OfferList
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.state.paths import Paths

_ONE_MODEL = "/v1/models/"
_CLIENT_LEFT = 499
_UPKEEP_S = 0.5
_QUIET_PEER_NEWS_S = 30.0

Page = Callable[[Exchange], Awaitable[web.StreamResponse]]


class GatewayApp:
    """It must be made in a running event loop."""

    def __init__(self, paths: Paths) -> None:
        files = GatewayPaths(paths)
        self.metrics = GatewayMetrics()
        self.routes = LocalRoutes(paths)
        self.peers = Peers(files.cache / "peers.json")
        self.scheduler = Scheduler(self.routes, partial(ask_helper, files.helper_socket), self.metrics)
        self.dispatcher = Dispatcher(self.routes, self.scheduler, self.peers)
        self.views = Views(files, self.routes, self.scheduler, self.metrics)
        self.pages: dict[str, Page] = {
            "/": self._show_page,
            VIEW_PATH: self._show_view,
            "/v1/models": self._list_models,
            "/models": self._list_models,
            "/metrics": self._show_metrics,
            OFFERS_PATH: self._list_offers,
        }
        """What the gateway itself answers to a GET, by path. Each needs a key, and loads nothing."""
        self._config_file = WatchedFile(files.config, GatewayConfig)
        self._bodies = BodyReader()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        is_get = request.method in ("GET", "HEAD")
        if is_get and request.path == "/health":
            return web.json_response({"status": "ok"})
        try:
            config = self._config_file.read()
            if config is None:
                raise Unavailable("not_configured", "The gateway has no settings. Run `hostctl deploy`.")
            refuse_other_sites(request, config)
            caller = identify(request.headers, config.keys)
            exchange = Exchange(request=request, config=config, caller=caller, ticket=Ticket(key_name=caller.key_name))
            _check_request_line(request)
            if is_get and request.path in self.pages:
                return await self.pages[request.path](exchange)
            if is_get and request.path.startswith(_ONE_MODEL):
                return await self._show_model(exchange)
            return await self._serve_and_count(exchange)
        except HttpRefusal as refusal:
            return refusal.response()

    async def idle_services(self) -> None:
        """Run until cancelled."""
        while True:
            await asyncio.sleep(_UPKEEP_S)
            await self.scheduler.idle_the_unused()

    async def follow_changes(self) -> None:
        """Keep up with this host and the others while no request comes. Run until cancelled."""
        while True:
            self.routes.refresh()
            for name, service in list(self.routes.ever_routed.items()):
                if name not in self.routes.services or self.routes.is_paused(service) or service.why_held():
                    await service.close_connections()
            if config := self._config_file.read():
                self.peers.ask_in_background(config, _QUIET_PEER_NEWS_S)
            await asyncio.sleep(_UPKEEP_S)

    async def close(self) -> None:
        await self.peers.close()
        for service in self.routes.ever_routed.values():
            await service.close_connections()

    async def _serve_and_count(self, exchange: Exchange) -> web.StreamResponse:
        status = _CLIENT_LEFT
        try:
            response = await self._serve(exchange)
            status = response.status
            return response
        except HttpRefusal as refusal:
            status = refusal.status
            raise
        finally:
            # The gateway that served it counts it, so that a sum over the fleet has it once.
            if not exchange.was_answered_by_peer:
                self.metrics.requests.labels(exchange.service, exchange.caller.key_name, status).inc()
            if exchange.meter:
                # This waits until the answer has gone out.
                answer = (exchange.service, exchange.caller.key_name, exchange.ticket.arrived, exchange.meter)
                asyncio.get_running_loop().call_soon(self.metrics.count_answer, *answer)

    async def _serve(self, exchange: Exchange) -> web.StreamResponse:
        request = exchange.request
        body = await self._bodies.read(request)
        try:
            if not request.rel_url.raw_path.startswith(UPSTREAM):
                return await self.dispatcher.dispatch(exchange, await by_model_name(request, body))
            wanted = by_upstream_path(request, body, self.dispatcher.offers(exchange))
            if not wanted.path:
                # A page's own links are relative to its folder.
                return web.Response(status=308, headers={"Location": f"{wanted.prefix}/"})
            return await self.dispatcher.dispatch(exchange, wanted)
        finally:
            self._bodies.release(body)

    async def _list_models(self, exchange: Exchange) -> web.Response:
        await self.peers.ask_now(exchange.config)
        models = [_describe_model(name) for name in all_names(self.dispatcher.offers(exchange))]
        return web.json_response({"object": "list", "data": models, "has_more": False})

    async def _show_model(self, exchange: Exchange) -> web.Response:
        name = exchange.request.path.removeprefix(_ONE_MODEL)
        await self.peers.ask_now(exchange.config)
        offers = self.dispatcher.offers(exchange)
        if not replicas_named(name, offers):
            raise unknown_model(name, all_names(offers))
        return web.json_response(_describe_model(name))

    async def _list_offers(self, exchange: Exchange) -> web.Response:
        return web.json_response(encode(OfferList(tuple(self.dispatcher.own_offers(exchange.config)))))

    async def _show_metrics(self, exchange: Exchange) -> web.Response:
        for name, service in self.routes.ever_routed.items():
            self.metrics.answering.labels(name).set(service.answering)
            self.metrics.waiting.labels(name).set(self.scheduler.waiting_for(name))
        of_the_host = HostCollector(self.views.own(exchange.config.settings.host))
        body = generate_latest(self.metrics.registry) + generate_latest(of_the_host)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _show_page(self, exchange: Exchange) -> web.Response:
        views = await self.views.fleet(exchange.config.settings, self.peers.session, exchange.caller.key)
        return web.Response(body=render_page(views), headers=PAGE_HEADERS)

    async def _show_view(self, exchange: Exchange) -> web.Response:
        return web.json_response(encode(self.views.own(exchange.config.settings.host)))


def _check_request_line(request: web.BaseRequest) -> None:
    if request.method == "CONNECT":
        raise HttpRefusal(405, "method_not_allowed", "The gateway opens no tunnels. Use it as a base URL, not a proxy.")
    if not request.raw_path.isprintable():
        raise bad_request("The request's path is not UTF-8 text. Percent-encode it.")


def _describe_model(name: str) -> Json:
    """Return an entry with the fields of both OpenAI's list and Anthropic's. Neither lets the date be unknown."""
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": "hostctl",
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
    }
