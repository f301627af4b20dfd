"""`hostctl fetch`: the runtimes and models of some services, on all their hosts at once. It starts no service."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.jobs import Jobs
from hostctl.agent.messages.prepare import (
    FIND_UNMET,
    PREPARE,
    EventAuthor,
    PrepareReply,
    PrepareRequest,
    UnmetRequest,
    job_failures,
    job_warnings,
)
from hostctl.deploy.plan.artifacts import required_artifacts
from hostctl.deploy.prepare import run_jobs
from hostctl.errors import Exit, HostctlError, InvalidInput
from hostctl.history.operator import operator
from hostctl.inventory.model.fleet import RETIRED, Fleet, Host, Service
from hostctl.transport.calls import ask, ask_all

_ONE_CALL_S = 60
_LONGEST_SILENCE_S = 60


class FetchState(StrEnum):
    PRESENT = "present"
    MISSING = "missing"
    DONE = "done"
    FAILED = "failed"
    UNKNOWN = "unknown"


@frozen
class PathModel:
    """A model that its owner puts on the host. A fetch can only look whether it is there."""

    name: str
    path: str
    services: tuple[str, ...]

    @property
    def absence(self) -> Failure:
        return Failure(f"model {self.name}: {self.path} does not exist", hint="Put the model there, or correct `path`.")


@dataclass
class HostFetch:
    """One host's share of a fetch."""

    host: Host
    artifacts: list[Artifact]
    path_models: list[PathModel] = field(default_factory=list)
    missing_models: list[PathModel] = field(default_factory=list)
    unmet: list[Artifact] = field(default_factory=list)
    jobs: Jobs = field(default_factory=dict)
    """It is empty until every job has ended."""
    error: HostctlError | None = None
    """Why the host could not be asked or followed."""

    def state(self, artifact: Artifact) -> FetchState:
        if artifact.id in self.jobs:
            return FetchState.FAILED if self.jobs[artifact.id].failure else FetchState.DONE
        if self.error:
            return FetchState.UNKNOWN
        return FetchState.MISSING if artifact in self.unmet else FetchState.PRESENT

    @property
    def failures(self) -> list[Failure]:
        failures = [model.absence for model in self.missing_models]
        if self.jobs:
            failures += job_failures(self.unmet, self.jobs)
        return failures

    @property
    def warnings(self) -> list[str]:
        return job_warnings(self.unmet, self.jobs) if self.jobs else []

    @property
    def exit_code(self) -> Exit:
        if self.error:
            return self.error.exit_code
        return Exit.FAILED if self.failures else Exit.DONE


OnJobProgress = Callable[[HostFetch, Jobs], None]


def select_services(fleet: Fleet, references: Iterable[str]) -> list[Service]:
    """Return each named service once. A retired one raises InvalidInput."""
    services = {service.label: service for service in map(fleet.service, references)}
    for service in services.values():
        if service.state == RETIRED:
            raise InvalidInput(f"{service.label} is retired. To fetch for it, set its state to disabled.")
    return list(services.values())


def plan_fetch(fleet: Fleet, services: list[Service]) -> list[HostFetch]:
    """Ask each host what it lacks for these services. A host where they need nothing is left out."""
    fetches = {}
    for host in fleet.hosts.values():
        own = [service for service in services if service.host == host.name]
        fetch = HostFetch(host, required_artifacts(host, own), _path_models(own))
        if fetch.artifacts or fetch.path_models:
            fetches[host.name] = fetch

    def request_for(host: Host) -> UnmetRequest:
        fetch = fetches[host.name]
        return UnmetRequest(tuple(fetch.artifacts), tuple(model.path for model in fetch.path_models))

    replies = ask_all([fetch.host for fetch in fetches.values()], FIND_UNMET, request_for, root=True)
    for name, fetch in fetches.items():
        reply = replies[name]
        if isinstance(reply, HostctlError):
            fetch.error = reply
        else:
            fetch.unmet = [artifact for artifact in fetch.artifacts if artifact.id in reply.ids]
            fetch.missing_models = [model for model in fetch.path_models if model.path in reply.missing_files]
    return list(fetches.values())


def _path_models(services: list[Service]) -> list[PathModel]:
    """One that has a checksum is left out, since it is an artifact, and its job looks for it."""
    users: dict[tuple[str, str], list[str]] = {}
    for service in services:
        for model in (service.model, service.draft):
            if service.managed and model and model.path and not (model.sha256 or model.checksums):
                users.setdefault((model.name, model.path), []).append(service.name)
    return [PathModel(name, path, tuple(names)) for (name, path), names in users.items()]


def run_fetch(fetches: list[HostFetch], on_progress: OnJobProgress) -> None:
    """Have every host get what it lacks, and fill in each fetch's `jobs` or `error`."""
    # They are daemons, so that Ctrl-C does not wait for a download.
    threads = [
        threading.Thread(target=_fetch_on_host, args=(fetch, on_progress), daemon=True)
        for fetch in fetches
        if fetch.unmet
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def service_states(fetches: list[HostFetch], service: Service) -> set[FetchState]:
    """Return the states of the service's runtime and model."""
    states = set()
    for fetch in fetches:
        if fetch.host.name != service.host:
            continue
        states |= {fetch.state(artifact) for artifact in fetch.artifacts if service.name in artifact.services}
        if fetch.error and any(service.name in model.services for model in fetch.path_models):
            states.add(FetchState.UNKNOWN)
        if any(service.name in model.services for model in fetch.missing_models):
            states.add(FetchState.FAILED)
    return states


def _fetch_on_host(fetch: HostFetch, on_progress: OnJobProgress) -> None:
    def send(request: PrepareRequest, relay: Callable[[Progress], None]) -> PrepareReply:
        return ask(fetch.host, PREPARE, request, root=True, timeout=_LONGEST_SILENCE_S, on_progress=relay)

    author = EventAuthor(action="fetch", by=operator())
    show = partial(on_progress, fetch)
    try:
        fetch.jobs = run_jobs(fetch.host, fetch.unmet, send, show, author=author, wait_s=_ONE_CALL_S)
    except HostctlError as error:
        fetch.error = error
