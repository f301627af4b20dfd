"""A plan: what is to happen on each host, and all that speaks against it."""

from dataclasses import dataclass, field

from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.change import Change
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.gateway import GatewayChange
from hostctl.agent.messages.host_state import HostState
from hostctl.check.rules.findings import Finding
from hostctl.deploy.plan.artifacts import missing_artifacts
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import Step
from hostctl.inventory.model.fleet import Host


@dataclass
class HostPlan:
    host: Host
    observed: HostState
    steps: list[Step] = field(default_factory=list)
    gateway: GatewayChange | None = None
    notes: list[str] = field(default_factory=list)
    refusals: list[Failure] = field(default_factory=list)
    """Any of them keeps this host as it is."""
    left_out: list[Failure] = field(default_factory=list)
    """The starts that are refused, while a deploy goes on with the rest of this host."""
    change: Change | None = None
    """What to send to the host. It is None if it is refused, or has nothing to do."""

    @property
    def artifacts(self) -> list[Artifact]:
        """What is built, downloaded or verified before the first step."""
        waiting = [self.host.services[step.name] for step in self.steps if step.needs_artifacts]
        return missing_artifacts(self.host, waiting, self.observed.unmet)

    @property
    def stops_something(self) -> bool:
        return any(step.stops_something for step in self.steps)


@dataclass
class FleetPlan:
    request: Request
    hosts: dict[str, HostPlan]
    blockers: dict[str, list[Failure]] = field(default_factory=dict)
    """By host, for those that have any. Any of them keeps every host as it is."""
    warnings: list[Finding] = field(default_factory=list)
    together: list[str] = field(default_factory=list)
    """The hosts that commit only if all of them can."""

    @property
    def changing(self) -> list[HostPlan]:
        """The hosts that carrying out this plan would change."""
        if self.blockers:
            return []
        return [plan for plan in self.hosts.values() if plan.change]

    @property
    def stops_something(self) -> bool:
        return any(plan.stops_something for plan in self.changing)

    def failures(self) -> list[tuple[str, Failure]]:
        """Return the blockers and then the refusals, each with the name of its host."""
        blockers = [(host, failure) for host, failures in self.blockers.items() for failure in failures]
        refusals = [(host, failure) for host, plan in self.hosts.items() for failure in plan.refusals]
        left_out = [(host, failure) for host, plan in self.hosts.items() for failure in plan.left_out]
        return blockers + refusals + left_out
