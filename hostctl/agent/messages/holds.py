"""A hold keeps a GPU free from `free-gpu` until `restore-gpu`, and remembers what it stopped."""

import time
from collections.abc import Iterable
from dataclasses import field, replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.events import format_time
from hostctl.agent.messages.service import GpuSpec, State


@frozen(kw_only=True)
class Workload:
    """A unit or a container that a hold keeps off a GPU. The names of the fields are those of the hold's file."""

    name: str
    label: str
    """What a person calls it, such as `podman container jupyter of alice`."""
    uid: int | None = None
    """It is set for a user's own unit, and for a rootless container."""
    memory_mib: dict[str, int] = field(default_factory=dict)
    """What it held, by the name of each GPU that it uses."""
    running: bool = True
    """One that was not running is only kept from starting."""
    lasting: bool = True
    """It is False if a stop destroys it, as with a transient unit or a container that was run with --rm."""
    follows: str | None = None
    """It holds no GPU itself, but systemd stops it together with this unit, or it would start this unit again."""

    # Only a container has these.
    engine: str | None = None
    container_id: str | None = None
    restart: str | None = None
    """Its restart policy before the hold."""
    run_by: str | None = None
    """The unit that runs it, and so brings it back."""

    # Only the unit of one of hostctl's services has these.
    service: str | None = None
    wanted: State | None = None
    """The service's state in the inventory when it was stopped."""
    managed: bool = False
    """hostctl wrote the unit, so its guard obeys the hold."""

    @property
    def key(self) -> str:
        """What tells it from every other workload on its host."""
        return f"{self.container_id or self.name}:{self.uid}"

    @property
    def is_container(self) -> bool:
        return self.container_id is not None

    @property
    def is_socket(self) -> bool:
        return not self.is_container and self.name.endswith(".socket")


@frozen(kw_only=True)
class Loan:
    """What a host needs to end a hold by itself. The holds that were lent together have the same one."""

    id: str
    until: str | None = None
    for_command: bool = False
    """It lasts as long as a command runs, and `until` only says what to expect."""
    declared_gpus: tuple[GpuSpec, ...] = ()
    """All that the inventory declared on the host, so that each card keeps its name."""
    bystanders: tuple[str, ...] = ()
    """The names of the processes that were left on the GPUs, which the loan does not wait for."""

    def is_past(self, now: str) -> bool:
        return self.until is not None and self.until <= now

    def describe_end(self, now: str, until: str | None) -> str:
        """Say when it ends. `now` is a timestamp, and `until` is its time as the reader is to see it."""
        if self.for_command and until:
            return f"lent until its command ends, which was planned for {until}"
        if self.for_command:
            return "lent until its command ends"
        if self.is_past(now):
            return f"lent until {until}, and now waiting for the card to be free"
        return f"lent until {until}"


@frozen
class Hold:
    gpu: str
    """The GPU's name in the inventory, or its PCI address if it has none."""
    pci: str | None
    by: str
    time: str
    reason: str | None
    workloads: tuple[Workload, ...] = ()
    loan: Loan | None = None

    @property
    def until(self) -> str | None:
        return self.loan.until if self.loan else None

    def describe(self) -> str:
        text = f"held by {self.by} since {self.time}"
        if self.loan:
            text += f", {self.loan.describe_end(format_time(time.time()), self.until)}"
        if self.reason:
            return f"{text}: {self.reason}"
        return text

    @property
    def stopped(self) -> list[str]:
        """The labels of what it stopped. A container that a unit runs is left out, since the unit stands for it."""
        return [workload.label for workload in self.workloads if workload.running and not workload.run_by]

    def with_workloads(self, workloads: Iterable[Workload]) -> "Hold":
        """Return a hold that keeps these off as well. What it has already stopped is remembered as it was then."""
        kept = {workload.key: workload for workload in self.workloads}
        for workload in workloads:
            earlier = kept.get(workload.key)
            if earlier is None or (workload.running and not earlier.running):
                kept[workload.key] = workload
        return replace(self, workloads=tuple(kept.values()))
