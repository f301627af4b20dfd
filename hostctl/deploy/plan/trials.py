"""Planning a trial, and the change that keeps one. Both are a `switch`, as far as the planner can tell."""

from dataclasses import replace

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.host_state import HostState
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.trials import Trial, TrialTerms
from hostctl.check.rules.conflicts import share_a_port
from hostctl.deploy import states
from hostctl.deploy.plan.adoption import only_reorders
from hostctl.deploy.plan.change import build_change
from hostctl.deploy.plan.fleet_plan import plan_fleet
from hostctl.deploy.plan.host_plan import PlanScope, plan_host
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.deploy.plan.plans import FleetPlan, HostPlan
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import Step
from hostctl.deploy.units.render import UnitRenderer
from hostctl.deploy.units.templates import Templates
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.state_edit import StateEdit
from hostctl.inventory.model.fleet import BOOT, DISABLED, ENABLED, RETIRED, Fleet, Service
from hostctl.output import describe_duration


def fleet_for_trial(fleet: Fleet, service: Service) -> tuple[Fleet, list[StateEdit], tuple[str, ...]]:
    """Return the fleet as the trial would leave it, the states that differ there, and the neighbours that it idles.

    It raises if the service cannot be tried.
    """
    if service.pipeline:
        raise InvalidInput(f"{service.label} is part of a pipeline, which cannot be tried. Use `hostctl switch`.")
    if service.state == RETIRED:
        raise InvalidInput(f"{service.label} is retired. Give it `state: disabled` to try it again.")
    if service.enabled:
        raise InvalidInput(f"{service.label} is enabled already; only a disabled service or a command can be tried")
    # It stays loaded for the whole of its time.
    service = replace(service, start=BOOT)
    fleet = fleet.with_service(service)
    edits = []
    idled = []
    for edit in states.to_switch(fleet, [service]):
        rival = edit.service
        if rival.pipeline:
            raise HostctlError(
                f"{service.name} would take the place of the pipeline {rival.pipeline.name}, which one host cannot "
                f"bring back alone. Run `hostctl disable {rival.label}` first."
            )
        if rival.on_demand and not share_a_port(rival, service):
            idled.append(rival.name)
        else:
            edits.append(edit)
    return states.with_edits(fleet, edits), edits, tuple(idled)


def plan_trial(
    wanted: Fleet, edits: list[StateEdit], observed: HostState, request: Request, terms: TrialTerms
) -> FleetPlan:
    """Return the plan that starts the service in place of others, and changes no unit of theirs."""
    host = edits[0].service.host
    in_the_way = states.disabled_but_in_the_way(wanted, edits, {host: observed})
    labels = [service.label for service in (*(edit.service for edit in edits), *in_the_way)]
    fleet_plan = plan_fleet(wanted, {host: observed}, replace(request, services=tuple(dict.fromkeys(labels))))
    if fleet_plan.failures():
        return fleet_plan
    if observed.services[terms.service].running:
        raise HostctlError(
            f"{host}/{terms.service} is running already, although it is not enabled. Run `hostctl deploy {host}` first."
        )
    plan = fleet_plan.hosts[host]
    steps = []
    for step in plan.steps:
        if step.name == terms.service:
            steps.append(replace(step, changes=(f"on trial for {describe_duration(terms.duration_s)}", *step.changes)))
        elif step.kind is StepKind.STOP:
            steps.append(replace(step, keeps_unit=True, changes=(f"for the trial of {terms.service}",)))
    plan.steps = steps
    plan.notes += [f"{name}: idle during the trial, if its room is needed" for name in terms.idled]
    plan.change = replace(build_change(wanted, plan, _renderer(plan), request), trial=terms)
    return fleet_plan


def edits_for_keeping(fleet: Fleet, service: Service, trial: Trial) -> list[StateEdit]:
    """Return the states that a `switch` to the service would set, with all that its trial displaced disabled."""
    edits = {edit.service.label: edit for edit in states.to_switch(fleet, [service])}
    for other in fleet.hosts[service.host].services.values():
        if other.name in trial.displaced and other.enabled:
            edits[other.label] = StateEdit(other, DISABLED)
    edits[service.label] = StateEdit(service, ENABLED)
    return list(edits.values())


def plan_keeping(
    wanted: Fleet, service: Service, edits: list[StateEdit], observed: HostState, request: Request, trial: Trial
) -> FleetPlan:
    """Return the plan that commits a trial as it runs, or raise if that would take a restart."""
    host = wanted.hosts[service.host]
    state = observed.services[service.name]
    if state.actual is not Actual.READY:
        raise HostctlError(f"{service.label} is {state.actual}, and only a trial that answers can be kept")
    observed = replace(observed, trials=tuple(other for other in observed.trials if other.id != trial.id))
    labels = tuple(edit.service.label for edit in edits)
    fleet_plan = plan_fleet(wanted, {host.name: observed}, replace(request, services=labels))
    if fleet_plan.failures():
        return fleet_plan

    plan = fleet_plan.hosts[host.name]
    for step in plan.steps:
        if step.name == service.name and step.kind is not StepKind.UPDATE:
            differences = "; ".join(step.changes)
            raise HostctlError(
                f"the inventory would not run {service.label} as its trial does ({differences}), so keeping "
                f"it would take a restart. Undo that difference, or run `hostctl try --end {service.name}`."
            )
    # The trial's records make these look done already, though a boot would still go by the old ones.
    stops = {step.name: step for step in plan.steps if step.kind is StepKind.STOP}
    plan.steps = [step for step in plan.steps if step.name not in trial.records]
    for name in trial.displaced:
        if name in host.services:
            manifest = build_manifest(wanted, host.services[name])
            stop = stops.get(name) or Step(StepKind.STOP, manifest, observed.services[name], keeps_unit=True)
            plan.steps.append(replace(stop, changes=(f"stays off, since the trial of {service.name} is kept",)))
    manifest = build_manifest(wanted, host.services[service.name])
    plan.steps.append(Step(StepKind.UPDATE, manifest, state, ("keeps its trial, with no restart",)))
    plan.steps += _reordered_neighbours(wanted, plan)
    plan.change = replace(build_change(wanted, plan, _renderer(plan), request), keeps_trial=trial.id)
    return fleet_plan


def _reordered_neighbours(fleet: Fleet, plan: HostPlan) -> list[Step]:
    """Services that share a card load in order, so a new entry changes the records of its neighbours too."""
    stepped = {step.name for step in plan.steps}
    scope = PlanScope({other.label for other in plan.host.services.values() if other.name not in stepped})
    steps = plan_host(fleet, plan.host.name, plan.observed, _renderer(plan), Request(), scope).steps
    return [step for step in steps if only_reorders(step)]


def _renderer(plan: HostPlan) -> UnitRenderer:
    return UnitRenderer(Templates(plan.host.templates), plan.observed.python, plan.observed.groups)
