"""What a host's own state adds. `seen` is the reply of node/inspection.py."""

from collections.abc import Iterator

from hostctl.agent.protocol import Json
from hostctl.agent.state.store import STATE
from hostctl.check.rules.findings import ERROR, WARNING, Finding, about
from hostctl.check.rules.memory import gib
from hostctl.engines.launch import revision_of
from hostctl.engines.models import hf_home
from hostctl.inventory.model.fleet import ENABLED, MAIN_MODEL, RETIRED, Fleet, Host, Service

LEAST_FREE_MIB = 100


def live_findings(fleet: Fleet, host: Host, seen: Json) -> Iterator[Finding]:
    yield from _gpus(host, seen)
    yield from _mounts(host, seen)
    yield from _disks(host, seen)
    for name, unit in seen["services"].items():
        if unit["orphan"]:
            message = "hostctl installed this unit, and the inventory no longer names it"
            yield Finding("orphan-unit", WARNING, host.name, name, message, "add it with state: retired, and deploy")
            continue
        service = host.services[name]
        yield from _drift(fleet, service, unit)
        yield from _absent_model(service, seen)
        for each in unit["objections"]:
            yield about(service, each["code"], each["message"], each["fix"], ERROR if each["is_certain"] else WARNING)


def repository_folder(host: Host, service: Service) -> str | None:
    repository = service.model.hf if service.model and service.managed and service.enabled else None
    return repository and f"{hf_home(host)}/hub/models--{repository.replace('/', '--')}"


def _gpus(host: Host, seen: Json) -> Iterator[Finding]:
    for name, gpu in host.gpus.items():
        card = seen["gpus"][name]
        users = [service for service in host.services.values() if service.enabled and gpu in service.gpus]
        if problem := card["problem"]:
            cause, _, advice = problem.rstrip(".").partition(". ")
            yield from _for(host, users, "gpu-missing", f"{name}: {cause}", advice or "see `dmesg` on the host")
        elif kernel := seen["lost_drivers"].get(gpu.vendor):
            message = (
                f"{name} would be gone after a reboot into the newest kernel, {kernel}, which has no driver for it"
            )
            yield from _for(host, users, "gpu-missing", message, "rebuild the driver for that kernel", WARNING)
        if card["strangers"]:
            holders = f"{name} is held by {'; '.join(card['strangers'])}"
            fix = f"run `hostctl free-gpu {host.name}:{name}`, or name the holder in the inventory"
            short = [service for service in users if service.name in card["short"]]
            yield from (
                about(each, "foreign-holder", f"{holders}, which leaves too little room", fix) for each in short
            )
            yield from () if short else _for(host, users, "foreign-holder", holders, fix, WARNING)


def _mounts(host: Host, seen: Json) -> Iterator[Finding]:
    severity = ERROR if any(service.enabled for service in host.services.values()) else WARNING
    for mount in seen["unmounted"]:
        message = f"{mount} is not mounted, so nothing starts or is downloaded"
        yield Finding("not-mounted", severity, host.name, None, message, "mount it, and give it a line in /etc/fstab")
    for mount in seen["forgotten_mounts"]:
        message = f"{mount} was mounted by hand, so after the next boot nothing would start"
        yield Finding("not-mounted", WARNING, host.name, None, message, "give it a line in /etc/fstab")


def _disks(host: Host, seen: Json) -> Iterator[Finding]:
    if (free := seen["free_mib"][str(STATE)]) < LEAST_FREE_MIB:
        message = f"the disk of {STATE} has {free} MiB free, and a change has to write there"
        yield Finding("disk-space", ERROR, host.name, None, message, "make room")
    free, coming = seen["free_mib"][hf_home(host)], {}
    for service in host.services.values() if not seen["unmounted"] else ():
        folder, model = repository_folder(host, service), service.model
        if not (folder and model and model.size and service.evidence.headers.get(MAIN_MODEL, {}).get("absent")):
            continue
        # What a whole repository's folder holds is the part of it that has arrived.
        coming[model.name] = max(0, model.size - (0 if model.file else seen["held_mib"][folder]))
        if sum(coming.values()) > free:
            message = f"{gib(sum(coming.values()))} are yet to be downloaded, and {hf_home(host)} has {gib(free)} free"
            yield about(service, "disk-space", message, "make room, or point hostctl_hf_home at a larger disk")


def _drift(fleet: Fleet, service: Service, unit: Json) -> Iterator[Finding]:
    record, deploy = unit["record"], f"run `hostctl deploy {service.host}`"
    if unit["drift"]:
        message = f"its unit was edited by hand, in {', '.join(unit['hand_written'])}"
        yield about(service, "drift", message, "move the edit into the inventory, and run `hostctl deploy --overwrite`")
    elif service.enabled and (unit["boots"] is False or not unit["exists"]):
        yield about(service, "drift", f"it is {ENABLED}, but would not start at the next boot", deploy, WARNING)
    elif not service.enabled and unit["boots"]:
        yield about(service, "drift", f"it is {service.state}, but its unit would start at the next boot", deploy)
    elif service.enabled and record and record["revision"] != revision_of(fleet, service):
        message = "its settings have changed in the inventory, and the next boot would start the old ones"
        yield about(service, "drift", message, deploy, WARNING)


def _absent_model(service: Service, seen: Json) -> Iterator[Finding]:
    """A hub's model is downloaded when it is needed. One with a path has to be there."""
    if service.state == RETIRED or not (service.enabled and service.managed) or seen["unmounted"]:
        return
    for name, header in service.evidence.headers.items():
        if header.get("absent") and name == MAIN_MODEL and service.model and service.model.path:
            yield about(service, "model-damaged", header["problem"], "put the model there, or correct its path")


def _for(host: Host, users: list[Service], code: str, message: str, fix: str, severity: str = ERROR) -> list[Finding]:
    """One for each service that uses the GPU; or, where none does, a warning about the host."""
    return [about(user, code, message, fix, severity) for user in users] or [
        Finding(code, WARNING, host.name, None, message, fix)
    ]
