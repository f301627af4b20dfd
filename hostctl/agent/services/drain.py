"""Waiting for the requests that are running now to finish. Nothing can hold new ones off."""

import time
from collections.abc import Callable, Iterable

from hostctl.agent.protocol import Json
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.store import is_own
from hostctl.agent.system.sockets import connections

_POLL_S = 0.02
_ASK_TIMEOUT_S = 5


def drain(
    records: Iterable[Json], say: Callable[[str], object] = print, interrupt: Callable[[], None] = lambda: None
) -> list[str]:
    """Returns a warning for each service that was still busy at its drain_timeout. `interrupt` may raise."""
    began = time.monotonic()
    waiting = [(record, connections(record["port"])) for record in records if record["port"]]
    warnings = []
    for record, peers in waiting:
        endpoint, said = Endpoint(record), False
        while busy := _busy_with(record, endpoint, peers):
            if time.monotonic() - began >= record["drain_timeout"]:
                warnings.append(
                    f"{record['name']} still had {busy} after its drain_timeout, and was stopped all the same"
                )
                break
            if not said:
                say(f"{record['name']}: waiting up to {record['drain_timeout']:g} s for {busy}")
                said = True
            interrupt()
            time.sleep(_POLL_S)
    return warnings


def _busy_with(record: Json, endpoint: Endpoint, first_peers: set[str]) -> str | None:
    # Steady traffic never counts down to zero, so the drain also ends once its first connections have closed.
    # Those of a container, which a hand-written unit may be, cannot all be seen from here.
    peers = first_peers & connections(record["port"])
    if not peers and is_own(record) and not record.get("container"):
        return None
    if (count := endpoint.in_flight(_ASK_TIMEOUT_S)) is not None:
        return f"{count} request{'s' * (count > 1)} in flight" if count else None
    return f"{len(peers)} open connection{'s' * (len(peers) > 1)}" if peers else None
