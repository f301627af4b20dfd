"""Whether a loaded service has no request in flight, through the gateway or on its own port."""

from collections.abc import Iterator
from contextlib import contextmanager

from hostctl.agent.context import Context
from hostctl.agent.messages.gateway import GATEWAY_USER
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.routing.usage import claim_if_quiet
from hostctl.agent.system.accounts import find_account
from hostctl.agent.system.sockets import connections, connections_from_others

_ASK_TIMEOUT_S = 2


@contextmanager
def claim_if_idle(context: Context, record: ServiceRecord) -> Iterator[bool]:
    """Yield whether a service may be stopped. If so, the gateway sends it nothing until the block ends."""
    with claim_if_quiet(context.paths, record.name) as is_quiet:
        yield is_quiet and not _is_answering_directly(context, record)


def _is_answering_directly(context: Context, record: ServiceRecord) -> bool:
    if record.port is None:
        return False
    peers = _direct_peers(record.port)
    # A container's connections cannot all be seen from here, and a hand-written unit may run a container.
    sees_every_peer = record.is_own and record.container is None
    if sees_every_peer and not peers:
        return False
    # HTTP is slow to import, and most swaps need none.
    from hostctl.agent.services.endpoint import Endpoint

    requests = Endpoint.for_record(context.paths, record).in_flight(_ASK_TIMEOUT_S)
    if requests is None:
        return bool(peers)
    return requests > 0


def _direct_peers(port: int) -> set[str]:
    """Leave out the gateway, which keeps connections open between its requests."""
    try:
        gateway = find_account(GATEWAY_USER)
    except KeyError:
        return connections(port)
    return connections_from_others(port, gateway.uid)
