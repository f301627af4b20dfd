"""Each host as the page shows it: root's snapshot, and what its gateway knows at this moment."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import replace

import aiohttp

from hostctl.agent.frozen import frozen
from hostctl.agent.gateway.local_routes import LocalRoutes
from hostctl.agent.gateway.local_service import LocalService
from hostctl.agent.gateway.metrics import GatewayMetrics
from hostctl.agent.gateway.scheduler import Scheduler
from hostctl.agent.gateway.sessions import own_headers
from hostctl.agent.gateway.watched_file import WatchedFile
from hostctl.agent.messages.codec import StrEnum, decode
from hostctl.agent.messages.gateway import GatewaySettings
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.snapshot import HostSnapshot, ServiceFigures
from hostctl.agent.routing.paths import GatewayPaths

VIEW_PATH = "/hostctl/view"
STALE_S = 60
_ASK_TIMEOUT = aiohttp.ClientTimeout(total=3)


class ModelState(StrEnum):
    ANSWERING = "answering"
    READY = "ready"
    LOADING = "loading"
    IDLE = "idle"
    HELD = "held"
    DOWN = "down"
    UNKNOWN = "unknown"


_STATES = {
    Actual.READY: ModelState.READY,
    Actual.STARTING: ModelState.LOADING,
    Actual.IDLE: ModelState.IDLE,
    Actual.HELD: ModelState.HELD,
    Actual.UNKNOWN: ModelState.UNKNOWN,
}


@frozen(kw_only=True)
class ModelView:
    name: str
    state: ModelState
    remarks: tuple[str, ...] = ()
    model: str | None = None
    aliases: tuple[str, ...] = ()
    is_routed: bool = False
    tokens_per_second: float | None = None


@frozen(kw_only=True)
class HostView:
    host: str
    snapshot: HostSnapshot | None = None
    age_s: float | None = None
    """How old the snapshot is. An age needs no agreement between the hosts' clocks."""
    models: tuple[ModelView, ...] = ()
    unreachable: str | None = None
    """Why its gateway could not be asked. The rest is then its last answer."""

    @property
    def is_stale(self) -> bool:
        return self.age_s is None or self.age_s > STALE_S


class Views:
    def __init__(self, files: GatewayPaths, routes: LocalRoutes, scheduler: Scheduler, metrics: GatewayMetrics) -> None:
        self._last_look = files.last_look
        self._snapshot_file = WatchedFile(files.snapshot, HostSnapshot)
        self._routes = routes
        self._scheduler = scheduler
        self._metrics = metrics
        self._last_answers: dict[str, tuple[HostView, float]] = {}

    def own(self, host: str) -> HostView:
        """Return this host's view, and let the monitor know that somebody is looking."""
        with suppress(OSError):
            self._last_look.touch()
        self._routes.refresh()
        snapshot = self._snapshot_file.read()
        seen = {service.name: service for service in snapshot.services} if snapshot else {}
        models = []
        for name in sorted({*seen, *self._routes.services}):
            model = _as_last_seen(seen.get(name) or ServiceFigures(name=name, actual=Actual.UNKNOWN))
            if service := self._routes.services.get(name):
                model = self._as_it_is_now(model, service)
            models.append(model)
        age_s = time.monotonic() - snapshot.taken_at if snapshot else None
        return HostView(host=host, snapshot=snapshot, age_s=age_s, models=tuple(models))

    async def fleet(self, settings: GatewaySettings, session: aiohttp.ClientSession, key: str | None) -> list[HostView]:
        """Return every host's view, by name. The others are asked with the caller's key."""
        others = await asyncio.gather(*(self._ask(session, host, url, key) for host, url in settings.peers.items()))
        return sorted([self.own(settings.host), *others], key=lambda view: view.host)

    def _as_it_is_now(self, model: ModelView, service: LocalService) -> ModelView:
        route = service.route
        speed = self._metrics.speeds.get(route.name)
        model = replace(model, model=route.model, aliases=route.aliases, is_routed=True, tokens_per_second=speed)
        if hold := service.why_held():
            return replace(model, state=ModelState.HELD, remarks=(hold.summary,))
        if self._routes.is_paused(service):
            return replace(model, state=ModelState.LOADING, remarks=("a change is starting or stopping it",))
        if route.on_demand and not service.is_loaded():
            if self._scheduler.waiting_for(route.name):
                return replace(model, state=ModelState.LOADING, remarks=())
            if model.state in (ModelState.READY, ModelState.UNKNOWN):
                return replace(model, state=ModelState.IDLE, remarks=())
            return model
        if route.on_demand and model.state in (ModelState.IDLE, ModelState.LOADING, ModelState.UNKNOWN):
            model = replace(model, state=ModelState.READY, remarks=())
        # One that hangs has requests too.
        if service.answering and model.state is not ModelState.DOWN:
            return replace(model, state=ModelState.ANSWERING)
        return model

    async def _ask(self, session: aiohttp.ClientSession, host: str, url: str, key: str | None) -> HostView:
        asking = session.get(url + VIEW_PATH, headers=own_headers(key), timeout=_ASK_TIMEOUT, allow_redirects=False)
        try:
            async with asking as reply:
                if reply.status == 401:
                    return HostView(host=host, unreachable="its gateway does not take your key")
                if reply.status != 200:
                    return HostView(host=host, unreachable=f"{url} answers HTTP {reply.status}. Run `hostctl deploy`")
                view = decode(HostView, json.loads(await reply.read()))
        except (aiohttp.ClientError, asyncio.TimeoutError):
            return replace(self._last_answer(host), unreachable=f"its gateway at {url} does not answer")
        except ValueError:
            return HostView(host=host, unreachable=f"the answer of {url} cannot be read. Run `hostctl deploy`")
        if view.host != host:
            return HostView(host=host, unreachable=f"{url} is the gateway of {view.host}")
        self._last_answers[host] = (view, time.monotonic())
        return view

    def _last_answer(self, host: str) -> HostView:
        if host not in self._last_answers:
            return HostView(host=host)
        view, answered_at = self._last_answers[host]
        age_s = None if view.age_s is None else view.age_s + time.monotonic() - answered_at
        models = tuple(replace(model, state=ModelState.UNKNOWN, remarks=()) for model in view.models)
        return replace(view, age_s=age_s, models=models)


def _as_last_seen(service: ServiceFigures) -> ModelView:
    state = _STATES.get(service.actual, ModelState.DOWN)
    remarks = service.remarks
    if state is ModelState.DOWN and not remarks:
        remarks = (f"it is {service.actual}",)
    return ModelView(name=service.name, state=state, remarks=remarks, model=service.model)
