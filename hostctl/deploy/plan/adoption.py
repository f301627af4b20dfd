"""Planning an adoption, which is a change that stops and starts nothing."""

from collections.abc import Mapping, Sequence

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.host_state import HostState
from hostctl.deploy.plan.change import build_change
from hostctl.deploy.plan.differences import changed_fields
from hostctl.deploy.plan.host_plan import PlanScope, plan_host
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.deploy.plan.plans import FleetPlan, HostPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import Step
from hostctl.deploy.units.render import UnitRenderer
from hostctl.deploy.units.templates import Templates
from hostctl.inventory.model.fleet import Fleet, Service


def plan_adoption(
    fleet: Fleet,
    service: Service,
    observed: HostState,
    request: Request,
    *,
    digest: str,
    originals: Sequence[str],
    inputs: Mapping[str, str] | None = None,
) -> FleetPlan:
    """Return the plan that records a hand-written unit as this managed service, and leaves the unit in place.

    `digest` is the hash of the unit's files, and `originals` are the files of which the host keeps a copy.
    `inputs` has a hash of each other file that the entry was made from, such as a script.
    """
    host = fleet.hosts[service.host]
    renderer = UnitRenderer(Templates(host.templates), observed.python, observed.groups)
    adoption = Step(
        StepKind.UPDATE,
        build_manifest(fleet, service),
        observed.services[service.name],
        ("takes over the hand-written unit",),
        adopts=digest,
        adopted_inputs=dict(inputs or {}),
        archives=tuple(originals),
    )
    # Managed services that share a card load in order, so the records of its neighbours change too.
    neighbours = {other.label for other in host.services.values() if other.name != service.name}
    their_steps = plan_host(fleet, host.name, observed, renderer, Request(), PlanScope(neighbours)).steps
    plan = HostPlan(host, observed, [adoption, *filter(only_reorders, their_steps)])
    plan.change = build_change(fleet, plan, renderer, request)
    return FleetPlan(request, {host.name: plan})


def only_reorders(step: Step) -> bool:
    """Whether a step changes nothing but the order in which the services of a card load."""
    record = step.observed.record
    if step.kind is not StepKind.UPDATE or record is None:
        return False
    needs_more = not step.observed.secrets_match or (step.manifest.starts_at_boot and step.observed.boots is False)
    return changed_fields(record, step.manifest) == ["loads_after"] and not needs_more
