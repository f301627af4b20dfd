"""A GPU as its driver reports it. A figure that the driver does not give is None."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.failure import Failure


class GpuState(StrEnum):
    FREE = "free"
    BUSY = "busy"
    UNKNOWN = "unknown"


class OwnerKind(StrEnum):
    """What a process belongs to."""

    UNIT = "unit"
    USER_UNIT = "user-unit"
    CONTAINER = "container"
    LOOSE = "loose"


@frozen
class Holder:
    """A process that has memory on a card."""

    pid: int
    memory_mib: int | None
    compute: bool = True
    """It is False for a process that only draws, and for Vulkan on AMD."""
    name: str | None = None
    """The program's name, and never its arguments, which may hold secrets."""
    user: str | None = None
    started: int | None = None
    """In clock ticks since the boot. It tells this process from a later one that has the same PID."""

    def describe(self) -> str:
        name = self.name or "a process"
        if self.memory_mib is None:
            return f"{name} (pid {self.pid})"
        return f"{name} (pid {self.pid}, {self.memory_mib} MiB)"


@frozen
class Card:
    vendor: str
    pci: str | None
    """Its address as the kernel writes it, like 0000:03:00.0."""
    model: str | None = None
    uuid: str | None = None
    arch: str | None = None
    unified: bool = False
    """It has no memory of its own, so the three figures below are those of the host's memory."""
    total_mib: int | None = None
    used_mib: int | None = None
    available_mib: int | None = None
    temperature_c: int | None = None
    power_w: int | None = None
    holders: tuple[Holder, ...] = ()
    """The largest comes first."""
    rocm_uuid: str | None = None
    """What ROCR_VISIBLE_DEVICES takes. A card without one needs its ordinal."""
    rocm_ordinal: int | None = None
    """It may change at each boot."""
    problem: Failure | None = None
    """Why its memory or its holders could not be read."""

    @property
    def attributed_mib(self) -> int:
        """The memory that its holders are known to have."""
        return sum(holder.memory_mib or 0 for holder in self.holders)

    @property
    def occupied_mib(self) -> int | None:
        """The memory that counts towards busy. On unified memory, that is only what its holders have."""
        if self.problem:
            return None
        if not self.unified:
            return self.used_mib
        if any(holder.memory_mib is None for holder in self.holders):
            return None
        return self.attributed_mib

    @property
    def unattributed_mib(self) -> int | None:
        """The memory in use that no holder accounts for."""
        if self.unified or self.used_mib is None:
            return None
        return max(0, self.used_mib - self.attributed_mib)
