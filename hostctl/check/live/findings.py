"""The findings that follow from a host's own state. To add one, write a function and call it in `live_findings`."""

from collections.abc import Iterator

from hostctl.agent.messages.headers import is_absent
from hostctl.agent.messages.live_checks import DiskInspection, GpuInspection, Inspection
from hostctl.agent.messages.observation import ServiceState, is_down
from hostctl.check.rules.findings import ERROR, WARNING, Finding, about
from hostctl.check.rules.memory import gib
from hostctl.engines.launch import service_revision
from hostctl.engines.models import hf_home
from hostctl.inventory.model.fleet import MAIN_MODEL, Fleet, Gpu, Host, Service

LEAST_FREE_MIB = 100


def live_findings(fleet: Fleet, host: Host, inspection: Inspection) -> Iterator[Finding]:
    """Yield the findings, ignored or not. The services' evidence must have the inspection's headers."""
    # With a mount missing, a model that seems absent may well be on it.
    all_mounted = not inspection.unmounted
    for gpu in host.gpus.values():
        yield from _missing_gpu(host, gpu, inspection.gpus[gpu.name])
        yield from _foreign_holders(host, gpu, inspection.gpus[gpu.name])
    yield from _mounts(host, inspection)
    for alert in inspection.alerts:
        yield Finding("not-monitored", WARNING, host.name, None, alert.summary, alert.hint or "")
    yield from _room_for_state(host, inspection.disks)
    if all_mounted:
        yield from _room_for_downloads(host, inspection.disks)
    for name, state in inspection.services.items():
        if state.until or state.displaced_by:
            continue  # A trial is meant to differ from the inventory.
        if state.orphan:
            message = "hostctl installed this unit, and the inventory no longer names it"
            fix = f"run `hostctl retire {host.name}/{name}`"
            yield Finding("orphan-unit", WARNING, host.name, name, message, fix)
            continue
        service = host.services[name]
        yield from _drift(fleet, service, state)
        yield from _not_ready(service, state)
        yield from _lost_state(service, state)
        if all_mounted:
            yield from _absent_model(service)
        for objection in inspection.objections.get(name, ()):
            severity = ERROR if objection.is_certain else WARNING
            yield about(service, objection.code, objection.message, objection.fix, severity)


def download_folder(host: Host, service: Service) -> str | None:
    """Return the folder that a deploy would download the service's model to, if it has one from the hub."""
    if not (service.managed and service.enabled and service.model and service.model.hf):
        return None
    if service.model.hf_home:
        return None  # It may be on another disk. The download itself checks for room.
    return f"{hf_home(host)}/hub/models--{service.model.hf.replace('/', '--')}"


def _missing_gpu(host: Host, gpu: Gpu, found: GpuInspection) -> Iterator[Finding]:
    if found.problem:
        message = f"{gpu.name}: {found.problem.summary}"
        yield from _about_gpu(host, gpu, "gpu-missing", message, found.problem.hint or "see `dmesg` on the host", ERROR)
    elif found.kernel_without_driver:
        message = (
            f"{gpu.name} would be gone after a reboot into the newest kernel, {found.kernel_without_driver}, "
            "which has no driver for it"
        )
        yield from _about_gpu(host, gpu, "gpu-missing", message, "rebuild the driver for that kernel", WARNING)


def _foreign_holders(host: Host, gpu: Gpu, found: GpuInspection) -> Iterator[Finding]:
    if not found.foreign_holders:
        return
    message = f"{gpu.name} is held by {'; '.join(found.foreign_holders)}"
    fix = f"run `hostctl free-gpu {host.name}:{gpu.name}`, or name the holder in the inventory"
    if found.crowded_out:
        for name in found.crowded_out:
            yield about(host.services[name], "foreign-holder", f"{message}, which leaves too little room", fix)
    else:
        yield from _about_gpu(host, gpu, "foreign-holder", message, fix, WARNING)


def _about_gpu(host: Host, gpu: Gpu, code: str, message: str, fix: str, severity: str) -> list[Finding]:
    """Return a finding for each enabled service on the GPU. If there is none, return a warning about the host."""
    users = [service for service in host.services.values() if service.enabled and gpu in service.gpus]
    if not users:
        return [Finding(code, WARNING, host.name, None, message, fix)]
    return [about(service, code, message, fix, severity) for service in users]


def _mounts(host: Host, inspection: Inspection) -> Iterator[Finding]:
    severity = ERROR if any(service.enabled for service in host.services.values()) else WARNING
    for mount in inspection.unmounted:
        message = f"{mount} is not mounted, so nothing starts or is downloaded"
        yield Finding("not-mounted", severity, host.name, None, message, "mount it, and give it a line in /etc/fstab")
    for mount in inspection.mounted_by_hand:
        message = f"{mount} was mounted by hand, so after the next boot nothing would start"
        yield Finding("not-mounted", WARNING, host.name, None, message, "give it a line in /etc/fstab")


def _room_for_state(host: Host, disks: DiskInspection) -> Iterator[Finding]:
    if disks.state_free_mib < LEAST_FREE_MIB:
        message = (
            f"the disk of {disks.state_folder} has {disks.state_free_mib} MiB free, and a change has to write there"
        )
        yield Finding("disk-space", ERROR, host.name, None, message, "make room")


def _room_for_downloads(host: Host, disks: DiskInspection) -> Iterator[Finding]:
    """Add up the models that are yet to be downloaded, and blame each service from the one that fills the disk."""
    remaining_mib: dict[str, int] = {}  # By model, since services may share one.
    for service in host.services.values():
        folder = download_folder(host, service)
        model = service.model
        if not (folder and model and model.size and is_absent(service.evidence.headers.get(MAIN_MODEL))):
            continue
        # The folder holds what has arrived of a whole repository. For a single file, it may hold other files.
        arrived_mib = disks.downloaded_mib[folder] if model.is_whole_repository else 0
        remaining_mib[model.name] = max(0, model.size - arrived_mib)
        total = sum(remaining_mib.values())
        if total > disks.cache_free_mib:
            message = f"{gib(total)} are yet to be downloaded, and {hf_home(host)} has {gib(disks.cache_free_mib)} free"
            yield about(service, "disk-space", message, "make room, or point hostctl_hf_home at a larger disk")


def _drift(fleet: Fleet, service: Service, state: ServiceState) -> Iterator[Finding]:
    run_deploy = f"run `hostctl deploy {service.host}`"
    if state.drift:
        message = f"its unit was edited by hand, in {', '.join(state.hand_written)}"
        yield about(service, "drift", message, "move the edit into the inventory, and run `hostctl deploy --overwrite`")
    elif service.enabled and service.on_demand and state.boots:
        message = "it is on demand, but its unit would start at the next boot"
        yield about(service, "drift", message, run_deploy, WARNING)
    elif service.enabled and service.on_demand and not (state.record and state.record.wakes_on_request):
        yield about(service, "drift", "it is on demand, but a request would not start it", run_deploy, WARNING)
    elif service.enabled and not service.on_demand and (state.boots is False or not state.exists):
        yield about(service, "drift", "it is enabled, but would not start at the next boot", run_deploy, WARNING)
    elif not service.enabled and state.boots:
        yield about(service, "drift", f"it is {service.state}, but its unit would start at the next boot", run_deploy)
    elif service.enabled and state.record and state.record.revision != service_revision(fleet, service):
        message = "its settings have changed in the inventory, and the next boot would start the old ones"
        yield about(service, "drift", message, run_deploy, WARNING)


def _not_ready(service: Service, state: ServiceState) -> Iterator[Finding]:
    """One that was never deployed is only drift."""
    was_deployed = state.record is not None and state.record.enabled
    if service.enabled and was_deployed and is_down(state.actual, in_outage=state.in_outage):
        message = ": ".join([f"it is enabled, but {state.actual}", *state.remarks[:1]])
        yield about(service, "not-ready", message, f"see `hostctl status {service.host}`")


def _lost_state(service: Service, state: ServiceState) -> Iterator[Finding]:
    if state.state_is_lost:
        message = "what hostctl stored for it on the host has gone, so it would fail at its next start or boot"
        severity = ERROR if service.enabled else WARNING
        yield about(service, "state-lost", message, f"run `hostctl deploy {service.host}`", severity)


def _absent_model(service: Service) -> Iterator[Finding]:
    """A model with a path has to be there. One from the hub is downloaded when it is needed."""
    if not (service.enabled and service.managed and service.model and service.model.path):
        return
    report = service.evidence.headers.get(MAIN_MODEL)
    if is_absent(report):
        yield about(service, "model-damaged", report.message, "put the model there, or correct its path")
