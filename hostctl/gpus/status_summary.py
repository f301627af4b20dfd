"""The last lines of `hostctl status`, which sum it up. It is pure."""

from collections import Counter
from collections.abc import Sequence

from hostctl.agent.messages.cards import GpuState
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.gpus.attention import host_faults, needs_attention
from hostctl.gpus.status import HostStatus, gpus_that_count
from hostctl.output import describe_count

_MOST_NAMED = 5


def describe_trouble(hosts: Sequence[HostStatus]) -> str | None:
    """Say what needs attention and what could not be read, or return None if `status --check` would be silent."""
    services = [(host, service) for host in hosts for service in host.services]
    counted = [service for _, service in services if service.wanted is State.ENABLED or needs_attention(service)]
    faulty = [f"{host.name}/{service.name}" for host, service in services if needs_attention(service)]
    sentences = []
    if faulty:
        share = f"{len(faulty)} of {describe_count(len(counted), 'service')}"
        sentences.append(f"{share} {_need(faulty)} attention: {_list(faulty)}.")
    if faulty_hosts := [host.name for host in hosts if host_faults(host)]:
        sentences.append(
            f"{describe_count(len(faulty_hosts), 'host')} {_need(faulty_hosts)} attention: {_list(faulty_hosts)}."
        )
    if unreachable := [host.name for host in hosts if not host.reachable]:
        sentences.append(f"{_list(unreachable)} could not be reached.")
    if unread := [host.name for host in hosts if host.reachable and host.problems]:
        sentences.append(f"{_list(unread)} could not be read in full.")
    return " ".join(sentences) or None


def describe_calm(hosts: Sequence[HostStatus]) -> str:
    """Sum up a fleet in which nothing needs attention."""
    states = Counter(service.actual for host in hosts for service in host.services)
    parts: list[str] = []
    for actual in Actual:
        if states[actual] and parts:
            parts.append(f"{states[actual]} {actual}")
        elif states[actual]:
            parts.append(f"{describe_count(states[actual], 'service')} {actual}")
    text = ", ".join(parts) or "no service is enabled"
    if gpus := [gpu for host in hosts for gpu in gpus_that_count(host)]:
        free = [gpu for gpu in gpus if gpu.state is GpuState.FREE and gpu.hold is None]
        text += f"; {len(free)} of {describe_count(len(gpus), 'GPU')} free"
        if held := [gpu for gpu in gpus if gpu.hold]:
            text += f", {len(held)} held"
    return f"Nothing needs attention: {text}."


def describe_undeployed(hosts: Sequence[HostStatus]) -> str | None:
    edited = []
    for host in hosts:
        for service in host.services:
            if service.wanted is State.ENABLED and service.is_outdated and not service.until:
                edited.append(f"{host.name}/{service.name}")
    return f"Edited, and not yet deployed: {_list(edited)}." if edited else None


def describe_folded(hosts: Sequence[HostStatus], shown: Sequence[HostStatus]) -> str | None:
    services = sum(len(host.services) for host in hosts) - sum(len(host.services) for host in shown)
    cards = sum(len(host.gpus) for host in hosts) - sum(len(host.gpus) for host in shown)
    parts = []
    if services:
        parts.append(describe_count(services, "disabled service"))
    if cards:
        parts.append(describe_count(cards, "undeclared card"))
    return f"--all also shows {' and '.join(parts)}." if parts else None


def _need(names: Sequence[str]) -> str:
    return "needs" if len(names) == 1 else "need"


def _list(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED} more"
    return ", ".join(names)
