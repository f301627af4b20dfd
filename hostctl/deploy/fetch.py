"""`hostctl fetch`: the runtimes and models of some services, on all their hosts at once. It starts no service."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from hostctl.agent.protocol import Json
from hostctl.deploy.plan.artifacts import needs_of
from hostctl.deploy.prepare import Jobs, prepare
from hostctl.errors import HostctlError, InvalidInput
from hostctl.history.operator import operator
from hostctl.inventory.model.fleet import RETIRED, Fleet, Host, Service
from hostctl.transport import ssh

_ONE_CALL_S = 60
_LONGEST_SILENCE_S = 60


@dataclass
class HostFetch:
    host: Host
    needs: list[Json]
    unmet: list[Json] = field(default_factory=list)
    jobs: Jobs = field(default_factory=dict)
    error: HostctlError | None = None

    def state_of(self, need: Json) -> str:
        if need["id"] in self.jobs:
            return str(self.jobs[need["id"]]["state"])
        return "unknown" if self.error else "missing" if need in self.unmet else "present"


def services_named(fleet: Fleet, references: Iterable[str]) -> list[Service]:
    services = {service.label: service for service in map(fleet.service, references)}
    for service in services.values():
        if service.state == RETIRED:
            raise InvalidInput(f"{service.label} is retired. To fetch for it, set its state to disabled.")
    return list(services.values())


def plan_fetch(fleet: Fleet, services: list[Service]) -> list[HostFetch]:
    """Asks each host what it lacks. A host whose services need nothing is left out."""
    wanted = {name: needs_of(host, (s for s in services if s.host == name)) for name, host in fleet.hosts.items()}
    fetches = [HostFetch(fleet.hosts[name], needs) for name, needs in wanted.items() if needs]
    hosts = [fetch.host for fetch in fetches]
    replies = ssh.call_all(hosts, "missing", lambda host: {"needs": wanted[host.name]}, root=True)
    for fetch in fetches:
        if isinstance(reply := replies[fetch.host.name], HostctlError):
            fetch.error = reply
        else:
            fetch.unmet = [need for need in fetch.needs if need["id"] in reply["missing"]]
    return fetches


def run_fetch(fetches: list[HostFetch], on_progress: Callable[[HostFetch, Jobs], None]) -> None:
    # Daemon threads, so that Ctrl-C does not wait for a download.
    threads = [threading.Thread(target=_follow, args=(f, on_progress), daemon=True) for f in fetches if f.unmet]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def _follow(fetch: HostFetch, on_progress: Callable[[HostFetch, Jobs], None]) -> None:
    show, author = partial(on_progress, fetch), {"action": "fetch", "by": operator()}

    def relay(progress: Json) -> None:
        show(progress["jobs"])

    def call(command: str, request: Json) -> Json:
        return ssh.call(fetch.host, command, request, root=True, timeout=_LONGEST_SILENCE_S, on_progress=relay)

    try:
        fetch.jobs = prepare(fetch.host, fetch.unmet, call, show, author=author, wait_s=_ONE_CALL_S)
    except HostctlError as error:
        fetch.error = error
