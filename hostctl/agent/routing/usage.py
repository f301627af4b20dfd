"""Which services are answering through the gateway, and when each last did.

Each routed service has an empty file. The gateway holds a shared lock on it while it has a request with the service,
and touches it when the last one ends. A lock ends with its process, so a gateway that is killed leaves nothing stuck.

Root and the gateway share only such files and locks, so either can be replaced at any moment, and two gateways can run
side by side during an upgrade. A change pauses a route and then waits for its lock, so no request slips in between.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.state.paths import Paths


@contextmanager
def claim_if_quiet(paths: Paths, service: str) -> Iterator[bool]:
    """Yield whether the gateway has no request with a service. If so, it sends none until the block ends."""
    try:
        file = GatewayPaths(paths).usage_file(service).open("rb")
    except FileNotFoundError:
        yield True
        return
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_quiet = False
        else:
            is_quiet = True
        yield is_quiet


def last_used(paths: Paths, service: str) -> float:
    """Return the time of day at which the gateway last used a service, or 0 if it has not since the boot."""
    try:
        return GatewayPaths(paths).usage_file(service).stat().st_mtime
    except FileNotFoundError:
        return 0.0
