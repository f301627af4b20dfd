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
    shared = [gpu for gpu in one.gpus if gpu in other.gpus]
    return share_a_port(one, other) or any(not fit_together((one, other), gpu) for gpu in shared)


def must_stop(host: Host, incoming: list[Service]) -> list[Service]:
    """Return the enabled services that have to stop for these to run."""
    names = {service.name for service in incoming}
    running = [service for service in host.services.values() if service.enabled and service.name not in names]
    leaving = [old for old in running if any(conflict(old, new) for new in incoming)]
    for gpu in host.gpus.values():
        newcomers = [service for service in incoming if gpu in service.gpus]
        staying = [service for service in running if gpu in service.gpus and service not in leaving]
        # Each fits beside each newcomer. If all together do not, the largest go first.
        staying.sort(key=lambda service: need_mib(service, gpu) or 0)
        while newcomers and staying and not fit_together(newcomers + staying, gpu):
            leaving.append(staying.pop())
    return leaving


def port_conflicts(fleet: Fleet, host: Host) -> Iterator[Finding]:
    enabled = [service for service in host.services.values() if service.enabled]
    for index, service in enumerate(enabled):
        for other in enabled[:index]:
            if share_a_port(service, other) and "port-conflict" not in other.ignore:
                message = f"port {service.port} is also that of {other.name}, and both are enabled"
                yield about(service, "port-conflict", message, "give one of them another port, or disable one")


def gpu_conflicts(fleet: Fleet, host: Host) -> Iterator[Finding]:
    for gpu in host.gpus.values():
        sharing = [service for service in host.services.values() if service.enabled and gpu in service.gpus]
        if len(sharing) < 2 or any("gpu-conflict" in service.ignore for service in sharing):
            continue
        *others, service = sharing
        shared = f"shares {gpu.name} with {', '.join(other.name for other in others)}"
        fits = fit_together(sharing, gpu)
        if fits is None:
            message = f"{shared}, and it is not known whether they fit together"
            yield about(service, "gpu-conflict", message, "set memory on each of them and on the GPU", WARNING)
        elif not fits:
            total = sum(need_mib(member, gpu) or 0 for member in sharing)
            message = f"{shared}, and they need {total:,} MiB of its {gpu.memory:,}"
            yield about(service, "gpu-conflict", message, "disable one of them, or make one smaller")
