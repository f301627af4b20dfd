"""The queue: requests wait here for a change, a load or their turn, and services are woken and idled for them."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from hostctl.agent.gateway.local_routes import LocalRoutes
from hostctl.agent.gateway.local_service import LocalService
from hostctl.agent.gateway.metrics import GatewayMetrics
from hostctl.agent.gateway.refusals import HttpRefusal, Unavailable
from hostctl.agent.gateway.turns import Demand, must_give_way, next_to_wake
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.helper import HelperReply, HelperRequest

MOST_WAITING = 256
# Root tells the gateway things by replacing files, so requests that wait look again this often.
_LOOK_AGAIN_S = 0.1
_WATCH_LOAD_S = 0.01
_ASK_AGAIN_S = 0.5
_IDLE_AGAIN_S = 10.0
_FIRST_REST_S = 30.0
_LONGEST_REST_S = 600.0
# These are no fault of the model, and may end at any moment.
_PASSING_FAILURES = (
    FailureCode.HELD,
    FailureCode.NO_ROOM,
    FailureCode.BUSY,
    FailureCode.NO_RECORD,
    FailureCode.CANCELLED,
    FailureCode.UNREACHABLE,
)
_PASSING_REST_S = 2.0
# Nor are these, so their rest does not grow. But each try keeps the host's lock while the guard waits.
_LATE_DEPENDENCIES = (FailureCode.NOT_MOUNTED, FailureCode.GPU_UNAVAILABLE)
_LATE_REST_S = 15.0

AskHelper = Callable[[HelperRequest], Awaitable[HelperReply]]


@dataclass(eq=False)
class Ticket:
    """A request's place in the queue."""

    arrived: float = field(default_factory=time.monotonic)
    waits_for: str | None = None
    key_name: str = ""


@dataclass
class _WakeState:
    """What the helper last said about a service that it did not load."""

    answering: tuple[str, ...] = ()
    blocked_by: tuple[str, ...] = ()
    """All that have been in its way during this wait. Two that answer by turns would otherwise keep it out for ever."""
    failure: Failure | None = None
    failed_loads: int = 0
    ask_at: float = 0.0


class Scheduler:
    def __init__(self, routes: LocalRoutes, ask_helper: AskHelper, metrics: GatewayMetrics) -> None:
        self.is_leaving = False
        """The gateway has been told to stop."""
        self._routes = routes
        self._ask_helper = ask_helper
        self._metrics = metrics
        self._queues: dict[str, set[Ticket]] = {}
        self._wake_states: dict[str, _WakeState] = defaultdict(_WakeState)
        self._idle_again_at: dict[str, float] = {}
        self._routes_published_at = 0.0
        self._waking: asyncio.Task[None] | None = None
        self._news = asyncio.Event()

    def waiting_for(self, service: str) -> int:
        return len(self._queues.get(service, ()))

    def try_to_enter(self, service: LocalService, label: str, ticket: Ticket) -> bool:
        """Let a request in, after which it must `leave`, or return False if it must `wait`. Raises Unavailable."""
        name = service.route.name
        if self._routes.is_paused(service):
            return False
        if hold := service.why_held():
            raise Unavailable.because_of(label, hold, service.lent_for_s() or 5)
        if service.route.on_demand and not service.is_loaded():
            self._raise_if_resting(name, label)
            return False
        if must_give_way(name, ticket.arrived, self._demands()) or not service.acquire():
            return False
        # A change pauses the route and then waits for the lock. Looking again under the lock leaves no gap between.
        if self._routes.refresh():
            self.leave(service)
            return False
        if ticket.waits_for:
            self._metrics.waits.labels(name, ticket.key_name).observe(time.monotonic() - ticket.arrived)
            self.withdraw(ticket)
        return True

    def leave(self, service: LocalService) -> None:
        service.release()
        if not service.answering and self._queues:
            for state in self._wake_states.values():
                if service.route.name in state.answering:
                    state.ask_at = 0.0
            self._wake_next()

    async def wait(self, service: LocalService, ticket: Ticket) -> None:
        """Keep a request's place until something may have changed. The caller must `withdraw` it in the end."""
        name = service.route.name
        if self.is_leaving and self._routes.are_logins_closed():
            # No change or load will end now, and the shutdown would wait for this request.
            raise Unavailable("host_down", f"{name} is not available: its host is shutting down.")
        if ticket.waits_for != name:
            self.withdraw(ticket)
            if sum(map(len, self._queues.values())) >= MOST_WAITING:
                message = f"{MOST_WAITING} requests are waiting for a model already. Try again shortly."
                raise HttpRefusal(429, "too_many_requests", message, retry_after_s=5)
            ticket.waits_for = name
            self._queues.setdefault(name, set()).add(ticket)
        if ticket is next(iter(self._queues[name])):
            self._wake_next()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._news.wait(), _LOOK_AGAIN_S)

    def withdraw(self, ticket: Ticket) -> None:
        name = ticket.waits_for
        if name is None:
            return
        ticket.waits_for = None
        self._queues[name].remove(ticket)
        if not self._queues[name]:
            del self._queues[name]
            self._wake_states[name].answering = ()
            self._wake_states[name].blocked_by = ()
            self._wake_next()

    async def idle_the_unused(self) -> None:
        """Stop each on-demand service whose idle_timeout has passed."""
        for name, service in list(self._routes.services.items()):
            is_due = service.has_outstayed() and time.monotonic() >= self._idle_again_at.get(name, 0)
            if is_due and name not in self._queues and not self._routes.is_paused(service):
                await service.close_connections()
                self._note_idle(service, await self._ask_helper(HelperRequest("idle", name)))

    def _note_idle(self, service: LocalService, reply: HelperReply) -> None:
        name = service.route.name
        self._note_stops(reply, "timeout")
        if reply.failure:
            # It has not been used, so it stays due. Most often a change or a load has the host's lock.
            self._idle_again_at[name] = time.monotonic() + _IDLE_AGAIN_S
            if reply.failure.code is not FailureCode.BUSY:
                logging.warning("%s could not be stopped: %s", name, reply.failure.message)
        elif reply.busy:
            service.mark_used()  # It is answering on its own port.

    def _raise_if_resting(self, name: str, label: str) -> None:
        """After a failed load, requests get its error for a while. Any change to the host may be the cure."""
        if self._routes_published_at != self._routes.published_at:
            self._routes_published_at = self._routes.published_at
            self._wake_states.clear()
        state = self._wake_states[name]
        rest_s = state.ask_at - time.monotonic()
        if state.failure and rest_s > 0:
            raise Unavailable.because_of(label, state.failure, rest_s)

    def _demands(self) -> list[Demand]:
        demands = []
        for name, tickets in self._queues.items():
            service = self._routes.services.get(name)
            if service and service.route.on_demand and not self._routes.is_paused(service):
                state = self._wake_states[name]
                demand = Demand(
                    service=name,
                    since=min(ticket.arrived for ticket in tickets),
                    is_loaded=service.is_loaded(),
                    blocked_by=state.blocked_by,
                    may_ask=time.monotonic() >= state.ask_at and not self._are_all_answering(state.answering),
                )
                demands.append(demand)
        return demands

    def _are_all_answering(self, names: tuple[str, ...]) -> bool:
        services = self._routes.services
        return bool(names) and all(name in services and services[name].answering for name in names)

    def _wake_next(self) -> None:
        """A wake has a task of its own, so that it outlives the clients that asked for it."""
        if self._waking is None and (name := next_to_wake(self._demands())):
            self._waking = asyncio.create_task(self._wake(self._routes.services[name]))

    async def _wake(self, service: LocalService) -> None:
        try:
            for other in list(self._routes.services.values()):
                if other.route.on_demand:
                    await other.close_connections()
            asking = asyncio.ensure_future(self._ask_helper(HelperRequest("wake", service.route.name)))
            # Its proof is known a moment before the helper can say so.
            while not asking.done() and not service.is_loaded():
                await asyncio.wait([asking], timeout=_WATCH_LOAD_S)
            if not asking.done():
                self._tell_waiters()
            self._note_wake(service, await asking)
        finally:
            self._waking = None
            self._tell_waiters()

    def _tell_waiters(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def _note_wake(self, service: LocalService, reply: HelperReply) -> None:
        name = service.route.name
        self._note_stops(reply, "room")
        failed_loads = self._wake_states[name].failed_loads
        if reply.failure:
            rest_s = _PASSING_REST_S
            if reply.failure.code in _LATE_DEPENDENCIES:
                rest_s = _LATE_REST_S
            elif reply.failure.code not in _PASSING_FAILURES:
                rest_s = min(_FIRST_REST_S * 2 ** min(failed_loads, 10), _LONGEST_REST_S)
                failed_loads += 1
            state = _WakeState(failure=reply.failure, failed_loads=failed_loads, ask_at=time.monotonic() + rest_s)
            self._metrics.wakes.labels(name, "failed").inc()
            logging.warning("%s could not be loaded: %s", name, reply.failure.message)
        elif reply.busy:
            state = _WakeState(
                answering=reply.busy,
                blocked_by=tuple({*self._wake_states[name].blocked_by, *reply.busy}),
                failed_loads=failed_loads,
                ask_at=time.monotonic() + _ASK_AGAIN_S,
            )
        else:
            state = _WakeState()
            service.note_loaded(True)
            service.mark_used()
            self._metrics.wakes.labels(name, "loaded").inc()
        self._wake_states[name] = state

    def _note_stops(self, reply: HelperReply, reason: str) -> None:
        for name in reply.stopped:
            self._metrics.idles.labels(name, reason).inc()
            if name in self._routes.services:
                self._routes.services[name].note_loaded(False)
