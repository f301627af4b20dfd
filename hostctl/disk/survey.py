"""Asking hosts what is on their disks, and telling them what the inventory needs."""

from collections.abc import Iterable
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.disk import DISK, DeclaredService, DiskItem, DiskReply, DiskRequest
from hostctl.deploy.plan.artifacts import required_artifacts
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.engines.models import hf_home
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import DISABLED, Fleet, Host, Service
from hostctl.transport.calls import ask_all

# A host says nothing while it adds up the files of its builds, on a disk that may first have to spin up.
_TIMEOUT_S = 300


@frozen
class FleetDisks:
    replies: dict[str, DiskReply]
    errors: dict[str, HostctlError]


def survey_hosts(fleet: Fleet, names: Iterable[str]) -> FleetDisks:
    """Ask these hosts, or with no name every host."""
    hosts = [fleet.host(name) for name in dict.fromkeys(names)] or list(fleet.hosts.values())
    answers = ask_all(hosts, DISK, lambda host: disk_request(fleet, host), root=True, timeout=_TIMEOUT_S)
    replies = {name: answer for name, answer in answers.items() if isinstance(answer, DiskReply)}
    errors = {name: answer for name, answer in answers.items() if isinstance(answer, HostctlError)}
    return FleetDisks(replies, errors)


def disk_request(fleet: Fleet, host: Host) -> DiskRequest:
    caches = {hf_home(host), *(hf_home(host, model) for model in host.models.values())}
    return DiskRequest(
        services=tuple(_declare(fleet, host, service) for service in host.services.values()),
        path_models=tuple(model.path for model in host.models.values() if model.path),
        caches=tuple(sorted(caches)),
        mounts=host.settings.mounts,
    )


def left_behind(fleet: Fleet, labels: Iterable[str]) -> tuple[dict[str, list[DiskItem]], dict[str, HostctlError]]:
    """Return what these retired services used, for each host that still has any, and why others could not say."""
    retired = set(labels)
    disks = survey_hosts(fleet, sorted(label.rpartition("/")[0] for label in retired))
    kept: dict[str, list[DiskItem]] = {}
    for host, reply in disks.replies.items():
        for item in reply.items:
            if any(f"{host}/{name}" in retired for name in item.formerly_used_by):
                kept.setdefault(host, []).append(item)
    return kept, disks.errors


def _declare(fleet: Fleet, host: Host, service: Service) -> DeclaredService:
    # Nothing is fetched for a hand-written or retired service, but it may still name what was.
    artifacts = required_artifacts(host, [replace(service, managed=True, state=DISABLED)])
    return DeclaredService(
        manifest=build_manifest(fleet, service),
        sources=tuple(artifact.source for artifact in artifacts),
        path_models=tuple(model.path for model in (service.model, service.draft) if model and model.path),
        program=service.runtime.path if service.runtime else None,
    )
