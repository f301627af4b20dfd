"""What `hostctl status` asks a host, and what it answers. A figure that is not known is None."""

from dataclasses import field
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.cards import Card, GpuState, Holder, OwnerKind
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.observation import Actual, RankTiming
from hostctl.agent.messages.outcome import RecentChanges
from hostctl.agent.messages.service import GpuSpec, Manifest, State


@frozen(kw_only=True)
class HostInventory:
    """What the inventory says of one host."""

    gpus: tuple[GpuSpec, ...] = ()
    services: tuple[Manifest, ...] | None = None
    """It is None where there is no inventory at all."""


@frozen(kw_only=True)
class ProcessStatus:
    holder: Holder
    kind: OwnerKind
    unit: str | None = None
    container: str | None = None
    owner: str
    """Its unit or container, in words."""
    desktop: bool = False


@frozen(kw_only=True)
class GpuStatus:
    name: str
    declared: bool = True
    card: Card
    """If the card could not be found, this has only what the inventory says of it."""
    state: GpuState = GpuState.UNKNOWN
    problem: Failure | None = None
    hold: Hold | None = None
    processes: tuple[ProcessStatus, ...] = ()

    def is_called(self, name: str) -> bool:
        """Whether this is its name or its PCI address."""
        return name in (self.name, self.card.pci)


@frozen(kw_only=True)
class DeployedModel:
    """The keys of a model's entry that say which it is."""

    name: str = ""
    path: str | None = None
    hf: str | None = None
    file: str | None = None
    quant: str | None = None
    format: str | None = None


@frozen(kw_only=True)
class ServiceStatus:
    name: str
    managed: bool
    listen: str
    port: int | None
    gpus: tuple[str, ...]
    wanted: State | None
    """It is None for a service that the inventory no longer names."""
    actual: Actual = Actual.UNKNOWN
    drift: bool | None = None
    pending: bool | None = None
    program_changed: bool = False
    state_is_lost: bool = False
    in_outage: bool = False
    until: str | None = None
    """When its trial ends, if it is on trial."""
    displaced_by: str | None = None
    """The service whose trial keeps it off."""
    uptime_s: int | None = None
    timing: RankTiming | None = None
    tls: bool = False
    prefix: str = ""
    served_name: str | None = None
    aliases: tuple[str, ...] = ()
    model: DeployedModel | None = None
    has_secrets: bool | None = None
    """It is None unless hostctl wrote its unit."""
    is_outdated: bool = False
    """Whether it was deployed with other settings than the inventory has now."""
    outdated_entry: dict[str, Any] | None = None
    """If so, the resolved entry that it was deployed with."""
    remarks: tuple[str, ...] = ()


@frozen(kw_only=True)
class GatewayStatus:
    actual: Actual
    problem: str | None = None
    """What is wrong, and the next step."""
    listen: str | None = None
    port: int | None = None
    needs_key: bool | None = None


@frozen(kw_only=True)
class StatusReply:
    gpus: tuple[GpuStatus, ...]
    services: tuple[ServiceStatus, ...]
    problems: tuple[str, ...] = ()
    """What could not be read, apart from each GPU's own problem."""
    notes: tuple[str, ...] = ()
    alerts: tuple[Failure, ...] = ()
    """What is wrong with its monitor or its messages."""
    gateway: GatewayStatus | None = None
    changes: RecentChanges | None = None
    template_digests: dict[str, str | None] = field(default_factory=dict)
    """For each managed service that has been deployed, that of its record."""
    root_sees_more: bool = False
    """It was read without root, and root might have seen more."""


def unread_card(spec: GpuSpec) -> Card:
    """Return a card of which only the inventory's entry is known."""
    return Card(spec.vendor, spec.pci, uuid=spec.uuid, unified=spec.unified)


def describe_problem(problem: Failure) -> str:
    """Return a GPU's problem as whole sentences."""
    return f"{problem.message.rstrip('.')}."


STATUS = Call("status", "reports.status", HostInventory, StatusReply)
