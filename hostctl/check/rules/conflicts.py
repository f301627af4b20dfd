"""Which services of a host cannot run together."""

import ipaddress
from collections.abc import Iterable, Iterator

from hostctl.check.rules.evidence import predicted_need, settled_need
from hostctl.check.rules.findings import WARNING, Finding, about
from hostctl.inventory.model.fleet import Fleet, Gpu, Host, Service


def need_mib(service: Service, gpu: Gpu) -> int | None:
    """Return the service's need on a GPU, or None if that is unknown.

    It is its `memory`; else what it took at its last start, if its settings are unchanged; else the prediction.
    """
    settled = settled_need(service, gpu)
    return settled.mib if settled else predicted_need(service, gpu)


def share_a_port(one: Service, other: Service) -> bool:
    if one.port is None or one.port != other.port or not (one.is_published and other.is_published):
        return False
    if one.listen == other.listen:
        return True
    return any(ipaddress.ip_address(service.listen).is_unspecified for service in (one, other))


def fit_together(services: Iterable[Service], gpu: Gpu) -> bool | None:
    """Whether their needs add up to less than the GPU's memory; None where a figure is unknown."""
    needs = [need_mib(service, gpu) for service in services]
    known = sum(need for need in needs if need is not None)
    if gpu.memory is not None and known >= gpu.memory:
        return False
    if gpu.memory is None or None in needs:
        return None
    return True


def conflict(one: Service, other: Service) -> bool:
    """Whether one must stop for the other to run. An unknown need counts as the whole GPU."""
    if share_a_port(one, other):
        return True
    if one.on_demand and other.on_demand:
        return False  # They take turns.
    return any(not fit_together((one, other), gpu) for gpu in one.gpus if gpu in other.gpus)


def must_stop(host: Host, incoming: list[Service]) -> list[Service]:
    """Return the enabled services that have to stop for these to run."""
    names = {service.name for service in incoming}
    running = [service for service in host.services.values() if service.enabled and service.name not in names]
    leaving = [old for old in running if any(conflict(old, new) for new in incoming)]
    for gpu in host.gpus.values():
        newcomers = [service for service in incoming if gpu in service.gpus]
        staying = [service for service in running if gpu in service.gpus and service not in leaving]
        if newcomers:
            leaving += _crowded_out(gpu, newcomers, staying)
    return leaving


def _crowded_out(gpu: Gpu, newcomers: list[Service], staying: list[Service]) -> list[Service]:
    """Each of `staying` fits beside each newcomer. If all together do not, the largest go first."""
    leaving = []
    at_boot = sorted(_boot_services(staying), key=lambda service: need_mib(service, gpu) or 0)
    while at_boot and not _all_get_room(newcomers + at_boot, gpu):
        leaving.append(at_boot.pop())
    if new_at_boot := _boot_services(newcomers):
        for service in staying:
            if service.on_demand and not fit_together([service, *new_at_boot, *at_boot], gpu):
                leaving.append(service)
    return leaving


def _all_get_room(services: list[Service], gpu: Gpu) -> bool:
    """Whether the boot services are known to fit together, and each on-demand one beside them."""
    at_boot = _boot_services(services)
    groups = [at_boot, *([service, *at_boot] for service in services if service.on_demand)]
    return all(fit_together(group, gpu) for group in groups)


def _boot_services(services: Iterable[Service]) -> list[Service]:
    return [service for service in services if not service.on_demand]


def port_conflicts(fleet: Fleet, host: Host) -> Iterator[Finding]:
    enabled = [service for service in host.services.values() if service.enabled]
    for index, service in enumerate(enabled):
        for other in enabled[:index]:
            if share_a_port(service, other) and "port-conflict" not in other.ignore:
                message = f"port {service.port} is also that of {other.name}, and both are enabled"
                if service.port_is_picked or other.port_is_picked:
                    message += " (hostctl picked it from the name)"
                yield about(service, "port-conflict", message, "give one of them another port, or disable one")


def gpu_conflicts(fleet: Fleet, host: Host) -> Iterator[Finding]:
    """Report boot services that do not fit together, and each on-demand one that could never get room beside them."""
    for gpu in host.gpus.values():
        sharing = [service for service in host.services.values() if service.enabled and gpu in service.gpus]
        at_boot = _boot_services(sharing)
        if not at_boot:
            continue
        yield from _gpu_conflict(gpu, at_boot[-1], at_boot[:-1])
        for service in sharing:
            if service.on_demand:
                yield from _gpu_conflict(gpu, service, at_boot)


def _gpu_conflict(gpu: Gpu, service: Service, others: list[Service]) -> Iterator[Finding]:
    sharing = [*others, service]
    if not others or any("gpu-conflict" in member.ignore for member in sharing):
        return
    names = ", ".join(other.name for other in others)
    fits = fit_together(sharing, gpu)
    if fits is None:
        message = f"shares {gpu.name} with {names}, and it is not known whether they fit together"
        yield about(service, "gpu-conflict", message, "set memory on each of them and on the GPU", WARNING)
    elif not fits:
        total = sum(need_mib(member, gpu) or 0 for member in sharing)
        message = f"shares {gpu.name} with {names}, and they need {total:,} MiB of its {gpu.memory:,}"
        fix = "disable one of them, or make one smaller"
        if service.on_demand:
            message = f"could never get room: it {message}"
            fix = f"give {names} `start: on-demand` too, or {fix}"
        yield about(service, "gpu-conflict", message, fix)
