"""Waiting for the requests that are running now to finish. Nothing can hold new ones off."""

from collections.abc import Callable, Iterable

from hostctl.agent.context import Context
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.system.sockets import connections

_POLL_S = 0.02
_ASK_TIMEOUT_S = 5


def drain(
    context: Context,
    records: Iterable[ServiceRecord],
    say: Callable[[str], None],
    interrupt: Callable[[], None] = lambda: None,
) -> list[str]:
    """Wait for each service, and return a warning for each that is still busy at its drain_timeout.

    `interrupt` may raise.
    """
    began = context.clock.monotonic()
    waiting = [(record, record.port, connections(record.port)) for record in records if record.port]
    warnings = []
    for record, port, first_peers in waiting:
        endpoint = Endpoint.for_record(context.paths, record)
        has_said = False
        # Steady traffic never counts down to zero, so the drain also ends once its first connections have closed.
        while busy := _busy_with(record, endpoint, len(first_peers & connections(port))):
            if context.clock.monotonic() - began >= record.drain_timeout:
                warnings.append(f"{record.name} still had {busy} after its drain_timeout, and was stopped all the same")
                break
            if not has_said:
                say(f"{record.name}: waiting up to {record.drain_timeout:g} s for {busy}")
                has_said = True
            interrupt()
            context.clock.sleep(_POLL_S)
    return warnings


def _busy_with(record: ServiceRecord, endpoint: Endpoint, peers: int) -> str | None:
    # A container's connections cannot all be seen from here, and a hand-written unit may run a container.
    sees_every_peer = record.is_own and record.container is None
    if sees_every_peer and peers == 0:
        return None
    requests = endpoint.in_flight(_ASK_TIMEOUT_S)
    if requests is None:
        return _counted(peers, "open connection") if peers else None
    return f"{_counted(requests, 'request')} in flight" if requests else None


def _counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count} {thing}s"
