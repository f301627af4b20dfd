"""Taking a request for a model to a service that can answer it, on this host or another."""

from dataclasses import dataclass, field
from functools import cached_property

import aiohttp
from aiohttp import web

from hostctl.agent.gateway import proxy
from hostctl.agent.gateway.answer_meter import AnswerMeter
from hostctl.agent.gateway.keys import Caller
from hostctl.agent.gateway.local_routes import LocalRoutes
from hostctl.agent.gateway.local_service import LocalService
from hostctl.agent.gateway.model_request import ModelRequest
from hostctl.agent.gateway.names import all_names, best_replica, replicas_named
from hostctl.agent.gateway.peers import Peers
from hostctl.agent.gateway.proxy import FORWARDED_HEADER, NotConnected, WentAway
from hostctl.agent.gateway.refusals import REFUSAL_HEADER, UNKNOWN_MODEL, Unavailable, unknown_model
from hostctl.agent.gateway.scheduler import Scheduler, Ticket
from hostctl.agent.gateway.sessions import bearer
from hostctl.agent.messages.gateway import GatewayConfig
from hostctl.agent.messages.routes import Offer

# While requests come, what the other gateways say is never older than this.
_PEER_NEWS_S = 1.0
_MOST_FAILED_CONNECTIONS = 3


@dataclass(kw_only=True)
class Exchange:
    """One request for a model, on its way."""

    request: web.BaseRequest
    config: GatewayConfig
    caller: Caller
    ticket: Ticket = field(default_factory=Ticket)
    service: str = ""
    """The name of the service that it last went to."""
    meter: AnswerMeter | None = None
    """It is set once a service of this host has begun a successful answer to a POST."""
    was_answered_by_peer: bool = False
    has_asked_peers: bool = False
    failed_connections: int = 0
    has_other_replicas: bool = False
    """Whether any is left to try, besides the one that it last went to."""
    unavailable: dict[str, Unavailable] = field(default_factory=dict)
    """Why each replica that was tried could not take it, by label."""

    @cached_property
    def is_forwarded(self) -> bool:
        return FORWARDED_HEADER in self.request.headers


class Dispatcher:
    def __init__(self, routes: LocalRoutes, scheduler: Scheduler, peers: Peers) -> None:
        self._routes = routes
        self._scheduler = scheduler
        self._peers = peers

    def own_offers(self, config: GatewayConfig, named: str | None = None) -> list[Offer]:
        """Return this host's services. `named` leaves out those that this name cannot mean, which saves time."""
        self._routes.refresh()
        host = config.settings.host
        offers = []
        for name, service in self._routes.services.items():
            route = service.route
            if named is None or named in (name, f"{host}/{name}", route.served_name, *route.aliases):
                offer = Offer(
                    host=host,
                    name=name,
                    aliases=route.aliases,
                    served_name=route.served_name,
                    model=route.model,
                    is_loaded=service.is_loaded() and not self._routes.is_paused(service),
                    requests=service.answering + self._scheduler.waiting_for(name),
                )
                offers.append(offer)
        return offers

    def offers(self, exchange: Exchange, named: str | None = None) -> list[Offer]:
        offers = self.own_offers(exchange.config, named)
        if exchange.is_forwarded:
            return offers
        self._peers.ask_in_background(exchange.config, _PEER_NEWS_S)
        return offers + self._peers.offers(exchange.config.settings.peers)

    async def dispatch(self, exchange: Exchange, wanted: ModelRequest) -> web.StreamResponse:
        """Return the answer, however long the wait, or raise HttpRefusal.

        The name is looked up again after each wait, since a switch may have given it to another service.
        """
        try:
            while True:
                offer = await self._choose(exchange, wanted.name)
                exchange.service = offer.name
                try:
                    if offer.host == exchange.config.settings.host:
                        response = await self._try_own(exchange, wanted, offer)
                    else:
                        response = await self._try_peer(exchange, wanted, offer)
                except Unavailable as refusal:
                    exchange.unavailable[offer.label] = refusal
                    continue
                if response is not None:
                    return response
        finally:
            self._scheduler.withdraw(exchange.ticket)

    async def _choose(self, exchange: Exchange, name: str) -> Offer:
        replicas = replicas_named(name, self.offers(exchange, name))
        if not replicas and not exchange.is_forwarded and not exchange.has_asked_peers:
            exchange.has_asked_peers = True
            await self._peers.ask_now(exchange.config)
            replicas = replicas_named(name, self.offers(exchange, name))
        if not replicas:
            exchange.service = ""
            raise unknown_model(name, all_names(self.offers(exchange)))
        untried = [offer for offer in replicas if offer.label not in exchange.unavailable]
        if not untried:
            raise exchange.unavailable[replicas[0].label]
        exchange.has_other_replicas = len(untried) > 1
        return best_replica(untried, exchange.config.settings.host, self._peers.down)

    async def _try_own(self, exchange: Exchange, wanted: ModelRequest, offer: Offer) -> web.StreamResponse | None:
        """Return None if the request is to be routed afresh."""
        service = self._routes.services[offer.name]
        if wanted.is_poll:
            return await self._poll(exchange, wanted, offer, service)
        if not self._scheduler.try_to_enter(service, offer.label, exchange.ticket):
            await self._scheduler.wait(service, exchange.ticket)
            return None
        try:
            if service.is_known_down():
                raise Unavailable.because_of(offer.label, service.why_down())
            name = wanted.name if wanted.prefix else await service.expected_name(wanted.name)
            url = service.url + wanted.target(name)
            key = bearer(service.route.api_key)
            answer = await proxy.send(service.session, exchange.request, url, wanted.body_for(name), key)
            _raise_if_another_may_answer(exchange, offer, answer)
            if answer.status == 200 and exchange.request.method == "POST":
                exchange.meter = AnswerMeter()
            return await proxy.relay(exchange.request, answer, wanted.prefix, exchange.meter)
        except WentAway:
            raise proxy.no_answer() from None
        except NotConnected:
            exchange.failed_connections += 1
            if not service.route.on_demand or exchange.failed_connections >= _MOST_FAILED_CONNECTIONS:
                raise Unavailable.because_of(offer.label, service.why_down()) from None
            service.note_loaded(False)
            return None
        finally:
            self._scheduler.leave(service)

    async def _poll(
        self, exchange: Exchange, wanted: ModelRequest, offer: Offer, service: LocalService
    ) -> web.StreamResponse:
        """Pass on a request that does not count as use. It goes round the queue, and leaves no connection open."""
        if service.route.on_demand and not service.is_loaded():
            raise Unavailable(
                "idle", f"{offer.label} is idle. A request for the model loads it, and this one does not."
            )
        if service.is_known_down():
            raise Unavailable.because_of(offer.label, service.why_down())
        headers = {**bearer(service.route.api_key), "Connection": "close"}
        url = service.url + wanted.target(service.route.served_name or wanted.name)
        try:
            answer = await proxy.send(self._peers.session, exchange.request, url, b"", headers)
        except NotConnected:
            raise Unavailable.because_of(offer.label, service.why_down()) from None
        return await proxy.relay(exchange.request, answer, wanted.prefix)

    async def _try_peer(self, exchange: Exchange, wanted: ModelRequest, offer: Offer) -> web.StreamResponse:
        """The request passes as it came, so that the other gateway can follow a switch on its own host."""
        self._scheduler.withdraw(exchange.ticket)
        base_url = exchange.config.settings.peers[offer.host]
        url = base_url + exchange.request.rel_url.raw_path_qs
        headers = {**bearer(exchange.caller.key), FORWARDED_HEADER: "1"}
        self._peers.sent[offer.label] += 1
        try:
            answer = await proxy.send(self._peers.session, exchange.request, url, wanted.body, headers)
            if REFUSAL_HEADER in answer.headers and answer.status in (401, 404, 429, 503):
                raise await self._read_refusal(exchange, offer, answer)
            _raise_if_another_may_answer(exchange, offer, answer)
            exchange.was_answered_by_peer = True
            return await proxy.relay(exchange.request, answer)
        except NotConnected:
            self._peers.down.add(offer.host)
            message = f"{offer.label} is not available: its host is down, or its gateway at {base_url} is."
            raise Unavailable("host_down", message) from None
        finally:
            self._peers.sent[offer.label] -= 1

    async def _read_refusal(self, exchange: Exchange, offer: Offer, answer: aiohttp.ClientResponse) -> Unavailable:
        """Return another gateway's refusal as this one's, to be given if no replica takes the request."""
        code = answer.headers[REFUSAL_HEADER]
        try:
            said = str((await answer.json())["error"]["message"])
        except (aiohttp.ClientError, ValueError, KeyError, TypeError):
            said = code
        finally:
            answer.close()
        if code == UNKNOWN_MODEL:
            await self._peers.ask_now(exchange.config)
        retry_after = answer.headers.get("Retry-After", "")
        retry_after_s = int(retry_after) if retry_after.isdecimal() else None
        return Unavailable(code, f"From the gateway of {offer.host}: {said}", retry_after_s, answer.status)


def _raise_if_another_may_answer(exchange: Exchange, offer: Offer, answer: aiohttp.ClientResponse) -> None:
    """An engine listens while it loads, and says 503. Only the last replica's 503 is for the client."""
    if answer.status == 503 and exchange.has_other_replicas:
        answer.close()
        raise Unavailable("unreachable", f"{offer.label} is not available: it is loading, or takes no more requests.")
