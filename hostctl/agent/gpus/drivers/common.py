"""What the modules of all vendors share."""

from collections.abc import Iterable

from hostctl.agent.errors import Unknown
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.cards import Card, Holder
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.system.processes import read_process, user_name

MIB = 1 << 20


class NoDriver(Unknown):
    """Nothing of this vendor is on the host. That is a fault only if one of its cards is expected."""


@frozen
class VendorReading:
    cards: tuple[Card, ...] = ()
    problem: Failure | None = None


def gpu_failure(summary: str, hint: str | None = None) -> Failure:
    return Failure(summary, FailureCode.GPU_UNAVAILABLE, hint=hint)


def read_holder(pid: int, memory_bytes: int | None, *, compute: bool) -> Holder:
    """Return a process that a driver lists, with its name and user if /proc still shows it."""
    memory_mib = None if memory_bytes is None else memory_bytes // MIB
    process = read_process(pid)
    if process is None:
        return Holder(pid, memory_mib, compute)
    return Holder(pid, memory_mib, compute, process.name, user_name(process.uid), process.started)


def largest_first(holders: Iterable[Holder]) -> tuple[Holder, ...]:
    return tuple(sorted(holders, key=lambda holder: (-(holder.memory_mib or 0), holder.pid)))


def canonical_pci(address: str) -> str:
    """Return an address as the kernel writes it: 000f:01:00.0.

    NVML writes 0000000F:01:00.0, and lspci leaves out a domain that is zero.
    """
    *domains, bus, slot = address.strip().lower().split(":")
    domain = int(domains[0], 16) if domains else 0
    return f"{domain:04x}:{bus}:{slot}"
