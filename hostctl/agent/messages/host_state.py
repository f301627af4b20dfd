"""All that a plan needs to know about a host, which one call gives."""

from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.gateway import InstalledGateway
from hostctl.agent.messages.headers import HeaderReport
from hostctl.agent.messages.observation import ServiceState
from hostctl.agent.messages.outcome import RecentChanges
from hostctl.agent.messages.service import Manifest, Receiver, ServiceSecrets
from hostctl.agent.messages.trials import Trial


@frozen(kw_only=True)
class ObserveRequest:
    services: tuple[Manifest, ...]
    secrets: dict[str, ServiceSecrets] = field(default_factory=dict)
    """By service. The host compares them with its own, and never sends any back."""
    gateway_keys: dict[str, str] = field(default_factory=dict, repr=False)
    receiver: Receiver | None = None
    mounts: tuple[str, ...] = ()
    artifacts: tuple[Artifact, ...] = ()


@frozen(kw_only=True)
class ObservedService(ServiceState):
    """A service's state, with what only a plan asks about it. An orphan has the defaults."""

    missing: tuple[str, ...] = ()
    """Those of its program and files that do not exist."""
    was_retired: bool = False
    header: HeaderReport | None = None
    """Of a model that is about to be loaded."""
    hold: str | None = None
    """The hold on one of its GPUs, in words."""
    secrets_match: bool = True
    keys_accepted_by: tuple[str, ...] | None = None
    """The services whose keys in the inventory include all that this one was deployed with. None if it has none."""


@frozen(kw_only=True)
class HostState:
    commit_number: int
    services: dict[str, ObservedService]
    """Those that were asked about, and then the orphans."""
    unmounted: tuple[str, ...] = ()
    unmet: tuple[str, ...] = ()
    """The ids of the runtimes and models that are yet to be built, downloaded or verified."""
    python: str
    groups: tuple[str, ...] = ()
    """The groups that give access to a GPU, of those that the host has."""
    agent_is_outdated: bool = False
    """Whether the host has records, and another agent than the one that answered, no monitor, or another receiver."""
    receiver_differs: bool = False
    """Whether its messages go elsewhere than `hostctl_notify` says."""
    gateway: InstalledGateway | None = None
    changes: RecentChanges = field(default_factory=RecentChanges)
    trials: tuple[Trial, ...] = ()


OBSERVE = Call("observe", "reports.host_state", ObserveRequest, HostState)
