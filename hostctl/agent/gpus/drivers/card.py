"""A GPU as its driver reports it. Unknown is None."""

from dataclasses import dataclass

from hostctl.agent.errors import Unknown
from hostctl.agent.system.processes import read_process, user_name

MIB = 1 << 20


class NoDriver(Unknown):
    """Nothing of this vendor is on the host. That is a fault only if one of its cards is expected."""


@dataclass(frozen=True)
class Holder:
    pid: int
    memory_mib: int | None
    compute: bool = True  # False for a client that only draws, and for Vulkan on AMD.
    name: str | None = None  # Never its arguments, which may hold secrets.
    user: str | None = None
    started: int | None = None

    def describe(self) -> str:
        memory = "" if self.memory_mib is None else f", {self.memory_mib} MiB"
        return f"{self.name or 'a process'} (pid {self.pid}{memory})"


@dataclass(frozen=True)
class Card:
    vendor: str
    pci: str | None  # Like 0000:03:00.0.
    model: str | None = None
    uuid: str | None = None
    arch: str | None = None
    unified: bool = False  # If so, the three figures below are those of the host's memory.
    total_mib: int | None = None
    used_mib: int | None = None
    available_mib: int | None = None
    temperature_c: int | None = None
    power_w: int | None = None
    holders: tuple[Holder, ...] = ()
    rocm_uuid: str | None = None  # What ROCR_VISIBLE_DEVICES takes. A card without one needs its ordinal.
    rocm_ordinal: int | None = None  # May change at each boot.
    problem: str | None = None  # Why its memory or its holders could not be read.

    @property
    def attributed_mib(self) -> int:
        return sum(holder.memory_mib or 0 for holder in self.holders)

    @property
    def occupied_mib(self) -> int | None:
        """What counts towards busy. On unified memory that is only what GPU processes hold."""
        if self.problem:
            return None
        if not self.unified:
            return self.used_mib
        return None if any(holder.memory_mib is None for holder in self.holders) else self.attributed_mib

    @property
    def unattributed_mib(self) -> int | None:
        if self.unified or self.used_mib is None:
            return None
        return max(0, self.used_mib - self.attributed_mib)


@dataclass(frozen=True)
class VendorReading:
    cards: tuple[Card, ...] = ()
    problem: str | None = None


def holder(pid: int, memory_bytes: int | None, *, compute: bool) -> Holder:
    memory_mib = None if memory_bytes is None else memory_bytes // MIB
    process = read_process(pid)
    if process is None:
        return Holder(pid, memory_mib, compute)
    return Holder(pid, memory_mib, compute, process.name, user_name(process.uid), process.started)


def largest_first(holders: list[Holder]) -> tuple[Holder, ...]:
    return tuple(sorted(holders, key=lambda each: (-(each.memory_mib or 0), each.pid)))


def canonical_pci(address: str) -> str:
    """NVML writes 0000000F:01:00.0, the kernel 000f:01:00.0, and lspci leaves a zero domain out."""
    *domain, bus, slot = address.strip().lower().split(":")
    return f"{int(domain[0], 16) if domain else 0:04x}:{bus}:{slot}"
