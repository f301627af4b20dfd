"""Waiting for a moment at which a service has no request in flight, and counting what a stop cuts all the same."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.system.containers import first_process
from hostctl.agent.system.sockets import connections

_POLL_S = 0.02
_ASK_TIMEOUT_S = 5
# A client that sends its requests back to back leaves shorter gaps than this, and no stop fits into one.
_SHORTEST_LULL_S = 0.05


@frozen
class Traffic:
    """What a service is busy with."""

    count: int
    is_exact: bool = True
    """If not, the engine did not count its requests, and `count` is its open connections."""

    def describe(self) -> str:
        if self.is_exact:
            return "1 request in flight" if self.count == 1 else f"{self.count} requests in flight"
        return "1 open connection" if self.count == 1 else f"{self.count} open connections"


class Drain:
    """The drain of services that stop together: `wait`, or else `look`, directly before the stop, and then `cut`."""

    def __init__(self, context: Context, records: Iterable[ServiceRecord], say: Callable[[str], None]) -> None:
        self._clock = context.clock
        self._say = say
        self._began = context.clock.monotonic()
        self._meters = [_TrafficMeter(context, record, record.port) for record in records if record.port]
        self._announced: set[str] = set()

    def wait(self, interrupt: Callable[[], None] = lambda: None) -> None:
        """Return at the first moment at which each service is idle, or past its drain_timeout. `interrupt` may raise.

        A second call keeps to the same time limits.
        """
        while True:
            self.look()
            if not self._busy() and self._has_clients():
                self._clock.sleep(_SHORTEST_LULL_S)
                self.look()
            busy = self._busy()
            if not busy:
                return
            for meter in busy:
                self._announce(meter.record, meter.traffic)
            interrupt()
            self._clock.sleep(_POLL_S)

    def look(self) -> None:
        """Count what is in flight now."""
        for meter in self._meters:
            meter.read()

    def cut(self) -> dict[str, Traffic]:
        """Return what a stop that has just been ordered cuts, by service. That includes clients since the last look."""
        found = {}
        for meter in self._meters:
            if count := meter.traffic.count + meter.count_new_peers():
                found[meter.record.name] = Traffic(count, meter.traffic.is_exact)
        return found

    def _busy(self) -> list["_TrafficMeter"]:
        waited = self._clock.monotonic() - self._began
        return [meter for meter in self._meters if meter.traffic.count and waited < meter.record.drain_timeout]

    def _has_clients(self) -> bool:
        return bool(self._announced) or any(meter.peers for meter in self._meters)

    def _announce(self, record: ServiceRecord, traffic: Traffic) -> None:
        if record.name not in self._announced:
            self._announced.add(record.name)
            self._say(f"{record.name}: waiting up to {record.drain_timeout:g} s for {traffic.describe()}")


def describe_cuts(cuts: dict[str, Traffic]) -> list[str]:
    return [f"the stop of {name} cut {traffic.describe()}" for name, traffic in cuts.items()]


class _TrafficMeter:
    """Reads one service's traffic: from the engine's own count if it gives one, and otherwise from its sockets."""

    def __init__(self, context: Context, record: ServiceRecord, port: int) -> None:
        self.record = record
        self.traffic = Traffic(0)
        self.peers: set[str] = set()
        self._port = port
        self._endpoint = Endpoint.for_record(context.paths, record)
        self._container_pid = None
        if record.container:
            with suppress(AgentError):
                self._container_pid = first_process(record.container.engine, record.container.name)

    def read(self) -> None:
        self.peers = connections(self._port, self._container_pid)
        if not self.peers and self._sees_every_peer():
            self.traffic = Traffic(0, is_exact=self.record.probe.in_flight is not None)
            return
        requests = self._endpoint.in_flight(_ASK_TIMEOUT_S)
        # Asking takes time, and those who connected meanwhile may be in the answer.
        self.peers = connections(self._port, self._container_pid)
        if requests is None:
            self.traffic = Traffic(len(self.peers), is_exact=False)
        else:
            self.traffic = Traffic(requests)

    def count_new_peers(self) -> int:
        """Count the clients that have connected since it was last seen to be idle."""
        if self.traffic.count:
            return 0  # Under steady traffic, a new connection takes the place of one that was counted.
        return len(connections(self._port, self._container_pid) - self.peers)

    def _sees_every_peer(self) -> bool:
        """A hand-written unit may run a container, whose connections are not in the host's table."""
        if not self.record.is_own:
            return False
        return self.record.container is None or self._container_pid is not None
