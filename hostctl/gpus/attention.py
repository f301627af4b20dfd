"""`hostctl status --check`: what in a fleet needs its owner. It is pure."""

from collections.abc import Iterator, Sequence

from hostctl.agent.messages.observation import Actual, is_down
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import ServiceStatus
from hostctl.errors import Exit
from hostctl.gpus.status import HostStatus


def describe_attention(hosts: Sequence[HostStatus]) -> list[str]:
    """Return one line for each thing that is wrong, or could not be read."""
    lines = []
    for host in hosts:
        lines += [f"{host.name}: {problem}" for problem in host.problems]
        lines += _faults(host)
    return lines


def attention_exit_code(hosts: Sequence[HostStatus]) -> Exit:
    if any(fault for host in hosts for fault in _faults(host)):
        return Exit.FAILED
    if any(host.problems for host in hosts):
        return Exit.UNKNOWN
    return Exit.DONE


def host_faults(host: HostStatus) -> list[str]:
    """Return what is wrong with the host itself or its gateway."""
    faults = list(host.alerts)
    if host.gateway and host.gateway.problem:
        faults.append(f"its gateway is {host.gateway.actual}: {host.gateway.problem}")
    return faults


def _faults(host: HostStatus) -> Iterator[str]:
    for fault in host_faults(host):
        yield f"{host.name}: {fault}"
    for service in filter(needs_attention, host.services):
        remarks = [remark.rstrip(".") for remark in service.remarks] or [f"run `hostctl deploy {host.name}`"]
        wanted = "on trial" if service.until else service.wanted
        states = f"{wanted or 'not in the inventory'} and {service.actual}"
        yield f"{host.name}/{service.name} is {states}: {'; '.join(remarks)}"


def needs_attention(service: ServiceStatus) -> bool:
    if service.drift or service.state_is_lost or service.program_changed:
        return True
    if service.displaced_by:
        return False
    if service.wanted is State.ENABLED or service.until:
        return is_down(service.actual, in_outage=service.in_outage)
    return service.actual in (Actual.READY, Actual.STARTING, Actual.UNHEALTHY)
