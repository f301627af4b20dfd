"""One service of the gateway's own host: whether it is loaded, and the requests that it has."""

import asyncio
import calendar
import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

import aiohttp

from hostctl.agent.errors import Unknown
from hostctl.agent.gateway.sessions import new_session, own_headers
from hostctl.agent.gateway.watched_file import WatchedFile
from hostctl.agent.messages.events import TIME_FORMAT
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.routes import Route
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.state.holds import hold_path, read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.start_status import StartOutcome, StartStatus

_ASK_TIMEOUT = aiohttp.ClientTimeout(total=2)


class LocalService:
    def __init__(self, paths: Paths, route: Route) -> None:
        self.route = route
        self.answering = 0
        self._paths = paths
        self._usage = GatewayPaths(paths).usage_file(route.name).open("rb", buffering=0)
        self._start_file = WatchedFile(paths.starts / f"{route.name}.json", StartStatus)
        self._session: aiohttp.ClientSession | None = None

        # What has been learnt of the current start. The next start makes the gateway forget it.
        self._start: StartStatus | None = None
        self._seen_loaded: bool | None = None
        self._engine_names: list[str] | None = None

    @property
    def url(self) -> str:
        address = f"[{self.route.address}]" if ":" in self.route.address else self.route.address
        scheme = "https" if self.route.tls else "http"
        return f"{scheme}://{address}:{self.route.port}{self.route.prefix}"

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = new_session()
        return self._session

    async def close_connections(self) -> None:
        """Close the idle ones, which would pass for requests with a server that does not count its own."""
        if self._session and not self.answering:
            session = self._session
            self._session = None
            await session.close()

    def is_loaded(self) -> bool:
        if self.route.kept_off:
            return False
        start = self._current_start()
        if self._seen_loaded is not None:
            return self._seen_loaded
        if start is None:
            return not self.route.on_demand  # A hand-written unit starts without a proof.
        return start.outcome is StartOutcome.PROVED and (not start.pid or Path(f"/proc/{start.pid}").exists())

    def is_known_down(self) -> bool:
        """Whether it should run and does not. Any program may have its port then, and must get no prompt or key."""
        return self.route.is_own and not self.route.on_demand and not self.is_loaded()

    def note_loaded(self, is_loaded: bool) -> None:
        """Believe this over the record of its last start, where the two differ."""
        self._seen_loaded = None
        if self.is_loaded() != is_loaded:
            self._seen_loaded = is_loaded

    def acquire(self) -> bool:
        """Count a request in, unless root has claimed the service in order to stop it."""
        if not self.answering:
            try:
                fcntl.flock(self._usage, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        self.answering += 1
        return True

    def release(self) -> None:
        self.answering -= 1
        if not self.answering:
            self.mark_used()
            fcntl.flock(self._usage, fcntl.LOCK_UN)

    def mark_used(self) -> None:
        os.utime(self._usage.fileno())

    def has_outstayed(self) -> bool:
        """Whether it is on demand, loaded, and has had no request for its idle_timeout."""
        timeout = self.route.idle_timeout
        if not self.route.on_demand or timeout is None or self.answering or not self.is_loaded():
            return False
        last_used = max(os.fstat(self._usage.fileno()).st_mtime, self._start_file.modified)
        return time.time() - last_used >= timeout

    async def expected_name(self, asked_for: str) -> str:
        """Return the name to send to the engine. One that the inventory does not name is asked, once for each start."""
        if self.route.served_name:
            return self.route.served_name
        self._current_start()
        if self._engine_names is None:
            self._engine_names = await self._ask_for_names()
        if not self._engine_names or asked_for in self._engine_names:
            return asked_for
        return self._engine_names[0]

    def why_held(self) -> Failure | None:
        """A hold comes before its drain, which ends soon only if no new request is passed on."""
        if self.route.kept_off:
            return Failure(self.route.kept_off, FailureCode.DISPLACED)
        for gpu in self.route.gpus:
            if hold_path(self._paths, gpu).exists():
                hold = None
                with suppress(Unknown):
                    hold = read_holds(self._paths).get(gpu)
                summary = f"GPU {gpu} is {hold.describe() if hold else 'held'}"
                return Failure(summary, FailureCode.HELD, hint="`hostctl restore-gpu` ends the hold")
        return None

    def lent_for_s(self) -> float:
        """Return how long it is until the loans of its GPUs are due, or 0 if none has a time ahead."""
        holds = {}
        with suppress(Unknown):
            holds = read_holds(self._paths)
        ends = [hold.until for gpu, hold in holds.items() if gpu in self.route.gpus and hold.until]
        if not ends:
            return 0
        return max(0, calendar.timegm(time.strptime(max(ends), TIME_FORMAT)) - time.time())

    def why_down(self) -> Failure:
        start = self._current_start()
        if start and start.failure:
            return start.failure
        if start and start.outcome is StartOutcome.WAITING:
            return Failure("it is starting", FailureCode.UNREACHABLE)
        summary = "it is not running" if self.is_known_down() else f"nothing answers on its port, {self.route.port}"
        return Failure(summary, FailureCode.UNREACHABLE, hint="`hostctl status` says why")

    def _current_start(self) -> StartStatus | None:
        start = self._start_file.read()
        if start is not self._start:
            self._start = start
            self._seen_loaded = None
            self._engine_names = None
        return start

    async def _ask_for_names(self) -> list[str] | None:
        """Return None if it could not be asked, and no names if it has no list of them."""
        url = f"{self.url}/v1/models"
        headers = own_headers(self.route.api_key)
        try:
            async with self.session.get(url, headers=headers, timeout=_ASK_TIMEOUT, allow_redirects=False) as reply:
                if reply.status == 503:
                    return None
                return [str(model["id"]) for model in (await reply.json(content_type=None))["data"]]
        except (aiohttp.ClientError, asyncio.TimeoutError):
            return None
        except (ValueError, KeyError, TypeError):
            return []
