"""Telling the gateway which services this host has, and which of them a change is about to stop or start."""

import fcntl
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.messages.change import Change, StepKind
from hostctl.agent.messages.routes import Route, RouteTable
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.routing.private_files import write_for_gateway
from hostctl.agent.routing.usage import claim_if_quiet
from hostctl.agent.state.changes import JOURNAL_VERSION
from hostctl.agent.state.documents import read_document
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import api_key
from hostctl.agent.state.store import read_committed, read_lasting
from hostctl.agent.state.trials import trials_in_force
from hostctl.agent.system.files import make_folder

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_POLL_S = 0.01


def routes_command(context: Context, arguments: list[str]) -> int:
    """Run before the gateway starts, since a boot forgets the routes."""
    publish_routes(context.paths)
    return 0


def publish_routes(paths: Paths, *, change_has_ended: bool = False, also_paused: Collection[str] = ()) -> None:
    """Write the routes of the committed services, if the host has a gateway. Those of a running change are paused."""
    files = GatewayPaths(paths)
    if not files.config.exists():
        return
    owner = files.config.stat()
    with _one_at_a_time(files):
        records = read_committed(paths).services
        change = None if change_has_ended else read_document(paths.journal, Change, version=JOURNAL_VERSION)
        routes = {name: _route(paths, record) for name, record in records.items() if _is_routed(record)}
        routes |= _displaced_routes(paths)
        if change:
            routes |= _paused_routes(paths, change, routes)
        for name in routes.keys() & also_paused:
            routes[name] = replace(routes[name], paused=True)
        for name in routes:
            _make_usage_file(files, name, owner.st_gid)
        write_for_gateway(files.routes, RouteTable(tuple(routes.values())), owner.st_gid)


def pause_routes(
    context: Context, leaving: Sequence[ServiceRecord], say: Callable[[str], None], interrupt: Callable[[], None]
) -> list[ServiceRecord]:
    """Have the gateway hold new requests for a change's services, and wait for those that it has passed on.

    It returns the records with what is left of each drain_timeout. `interrupt` may raise.
    """
    if not GatewayPaths(context.paths).config.exists():
        return list(leaving)
    # One that stops only to make room has no step in the change.
    publish_routes(context.paths, also_paused=[record.name for record in leaving])
    began = context.clock.monotonic()
    for record in leaving:
        if not _is_quiet(context.paths, record.name):
            say(f"{record.name}: waiting up to {record.drain_timeout:g} s for requests from the gateway")
        while not _is_quiet(context.paths, record.name) and context.clock.monotonic() - began < record.drain_timeout:
            interrupt()
            context.clock.sleep(_POLL_S)
    waited = int(context.clock.monotonic() - began)
    return [replace(record, drain_timeout=max(0, record.drain_timeout - waited)) for record in leaving]


def _is_quiet(paths: Paths, service: str) -> bool:
    with claim_if_quiet(paths, service) as is_quiet:
        return is_quiet


def _displaced_routes(paths: Paths) -> dict[str, Route]:
    """A service that a trial keeps off stays known, so that its clients hear why. A shared name is the trial's."""
    routes = {}
    for trial in trials_in_force(paths):
        taken = {trial.service, trial.record.served_name, *trial.record.aliases}
        for name, record in read_lasting(paths).services.items():
            if name in trial.displaced and _is_routed(record):
                routes[name] = replace(
                    _route(paths, record),
                    aliases=tuple(alias for alias in record.aliases if alias not in taken),
                    served_name=None if record.served_name in taken else record.served_name,
                    kept_off=trial.describe_for(name),
                )
    return routes


def _paused_routes(paths: Paths, change: Change, routes: dict[str, Route]) -> dict[str, Route]:
    """A service that is coming has its route already, so that a request for it waits and is not unknown."""
    paused = {}
    for step in change.steps:
        if step.kind is StepKind.UPDATE:
            continue
        if step.name in routes:
            paused[step.name] = replace(routes[step.name], paused=True)
        elif step.new and _is_routed(step.new):
            paused[step.name] = replace(_route(paths, step.new), paused=True)
    return paused


def _is_routed(record: ServiceRecord) -> bool:
    is_worker = record.pipeline is not None and record.pipeline.rank > 0
    return record.enabled and record.host_port is not None and not is_worker


def _route(paths: Paths, record: ServiceRecord) -> Route:
    assert record.port is not None
    return Route(
        name=record.name,
        aliases=record.aliases,
        served_name=record.served_name,
        model=record.model,
        address=_LOOPBACK.get(record.listen, record.listen),
        port=record.port,
        tls=record.probe.tls,
        prefix=record.probe.prefix,
        api_key=api_key(paths, record),
        gpus=tuple(gpu.name for gpu in record.gpus),
        is_own=record.is_own,
        on_demand=record.on_demand,
        idle_timeout=record.idle_timeout,
    )


def _make_usage_file(files: GatewayPaths, service: str, group: int) -> None:
    """Anyone who can open the file can lock it, so only root and the gateway may."""
    path = files.usage_file(service)
    make_folder(path.parent)
    if not path.exists():
        path.touch(0o600)
        os.utime(path, (0, 0))
    os.chown(path, -1, group)
    path.chmod(0o660)


@contextmanager
def _one_at_a_time(files: GatewayPaths) -> Iterator[None]:
    """The gateway may start during a change, and routes that were read earlier must not be written later."""
    make_folder(files.run)
    with os.fdopen(os.open(files.run / "lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
