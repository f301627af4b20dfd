"""Planning the fleet: each host's plan, made to agree where a pipeline or a switch spans several hosts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from hostctl.agent.messages.change import STARTING, STOPPING, StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.host_state import HostState
from hostctl.agent.messages.observation import Actual
from hostctl.check.rules.evidence import with_observed
from hostctl.check.rules.findings import ERROR
from hostctl.check.rules.run import check_host
from hostctl.check.rules.secrets import EXPOSED_SECRET
from hostctl.deploy.plan.change import build_change
from hostctl.deploy.plan.host_plan import PlanScope, finding_as_failure, plan_host
from hostctl.deploy.plan.plans import FleetPlan, HostPlan
from hostctl.deploy.plan.ranks import late_workers
from hostctl.deploy.plan.request import DEPLOY, SWITCH, Request
from hostctl.deploy.plan.steps import Step
from hostctl.deploy.units.render import UnitRenderer
from hostctl.deploy.units.templates import Templates
from hostctl.inventory.model.fleet import Fleet

_SHORTEST_DECISION_TIMEOUT_S = 60
_NEW_PROCESS = (StepKind.START, StepKind.RESTART)


def plan_fleet(fleet: Fleet, observations: Mapping[str, HostState], request: Request) -> FleetPlan:
    """Return the plan for the hosts that were observed, with each one's change ready to send.

    It contacts no host, and reads only the unit templates. It raises InvalidInput if one of those is broken.
    """
    observations = _mark_late_workers(fleet, observations)
    fleet = with_observed(fleet, observations)
    renderers = _renderers(fleet, observations)

    def plan_hosts(scope: PlanScope) -> dict[str, HostPlan]:
        return {
            name: plan_host(fleet, name, each, renderers[name], request, scope) for name, each in observations.items()
        }

    planned = _with_whole_pipelines(fleet, request.services) or {service.label for service in fleet.services()}
    restart = _with_whole_pipelines(fleet, request.restart)
    plans = plan_hosts(PlanScope(planned, restart, renew=restart))

    # One rank cannot start alone, so the others restart with it. They all renew, or none does.
    starts = _pipeline_steps(plans, *_NEW_PROCESS)
    ranks = _with_whole_pipelines(fleet, starts)
    if ranks:
        renewing = _with_whole_pipelines(fleet, [label for label, step in starts.items() if step.renews])
        plans = plan_hosts(PlanScope(planned, restart | ranks, renew=restart | renewing))

    _refuse_busy_hosts(plans, request)
    _keep_pipelines_whole(fleet, plans, ranks)
    fleet_plan = FleetPlan(request, plans, together=_join_hosts(fleet, plans, request, ranks))
    _add_findings(fleet, fleet_plan, planned)
    for name, plan in plans.items():
        if _has_work(plan, request) and not plan.refusals:
            plan.change = build_change(fleet, plan, renderers[name], request, _decision_timeout(fleet_plan, name))
    return fleet_plan


def _renderers(fleet: Fleet, observations: Mapping[str, HostState]) -> dict[str, UnitRenderer]:
    templates = {folder: Templates(folder) for folder in {host.templates for host in fleet.hosts.values()}}
    return {
        name: UnitRenderer(templates[fleet.hosts[name].templates], state.python, state.groups)
        for name, state in observations.items()
    }


def _mark_late_workers(fleet: Fleet, observations: Mapping[str, HostState]) -> dict[str, HostState]:
    """A worker that has restarted alone is unhealthy, though its own host cannot tell."""
    marked = {name: replace(state, services=dict(state.services)) for name, state in observations.items()}
    heads = [service for service in fleet.services() if service.pipeline and service.pipeline.rank == 0]
    for head in heads:
        members = {member.label: member for member in fleet.members(head)}
        if any(member.host not in marked for member in members.values()):
            continue
        states = {label: marked[member.host].services[member.name] for label, member in members.items()}
        for label in late_workers({label: state.timing for label, state in states.items()}):
            worker = members[label]
            marked[worker.host].services[worker.name] = replace(
                states[label], actual=Actual.UNHEALTHY, remarks=("it has restarted without its head",)
            )
    return marked


def _with_whole_pipelines(fleet: Fleet, references: Iterable[str]) -> set[str]:
    """Return the labels of these services, and of the other ranks of their pipelines."""
    return {member.label for reference in references for member in fleet.members(fleet.service(reference))}


def _pipeline_steps(plans: Mapping[str, HostPlan], *kinds: StepKind) -> dict[str, Step]:
    """Return the steps of these kinds that concern a rank, by label."""
    steps = {}
    for name, plan in plans.items():
        for step in plan.steps:
            if step.manifest.pipeline and step.kind in kinds:
                steps[f"{name}/{step.name}"] = step
    return steps


def _has_work(plan: HostPlan, request: Request) -> bool:
    return bool(plan.steps or plan.gateway) or (plan.observed.agent_is_outdated and request.action == DEPLOY)


def _refuse_busy_hosts(plans: Mapping[str, HostPlan], request: Request) -> None:
    for plan in plans.values():
        under_way = plan.observed.changes.under_way
        if _has_work(plan, request) and under_way and not under_way.cut_off:
            summary = f"busy with {under_way.describe()}"
            plan.refusals.append(Failure(summary, FailureCode.BUSY, hint="Try again when that has ended"))


def _keep_pipelines_whole(fleet: Fleet, plans: Mapping[str, HostPlan], ranks: set[str]) -> None:
    """Refuse the start of a rank if another is out of reach, and drop it if another's GPU is held."""
    for label in sorted(ranks):
        service = fleet.service(label)
        if service.host not in plans:
            continue
        plan = plans[service.host]
        for member in fleet.members(service):
            if member.host not in plans:
                summary = f"its pipeline starts only as a whole, and {member.host} is unreachable or was left out"
                plan.refusals.append(Failure(summary, FailureCode.PEER_DOWN, service.name))
            elif member != service and plans[member.host].observed.services[member.name].hold:
                plan.steps = [step for step in plan.steps if step.name != service.name]
                plan.notes.append(f"{service.name}: left as it is: the GPU of {member.label} is held")


def _join_hosts(fleet: Fleet, plans: Mapping[str, HostPlan], request: Request, ranks: set[str]) -> list[str]:
    """Return the hosts that change together. If one of them is refused, so are the others."""
    together = {fleet.service(label).host for label in _pipeline_steps(plans, *STARTING, *STOPPING)}
    if request.action == SWITCH:
        together |= {name for name, plan in plans.items() if plan.steps}
    concerned = together | {fleet.service(label).host for label in ranks}
    refused = sorted(name for name in concerned if name in plans and plans[name].refusals)
    if refused:
        for name in together.difference(refused):
            plans[name].refusals.append(Failure(f"it changes together with {', '.join(refused)}, which cannot"))
    return sorted(together) if len(together) > 1 else []


def _add_findings(fleet: Fleet, fleet_plan: FleetPlan, planned: set[str]) -> None:
    """An error about a service in the plan is a blocker. A warning is shown only for a service that starts."""
    for name, plan in fleet_plan.hosts.items():
        starting = {step.name for step in plan.steps if step.kind in STARTING}
        blockers = []
        for finding in check_host(fleet, plan.host):
            if finding.service and finding.subject not in planned:
                continue
            if finding.code == EXPOSED_SECRET:
                continue  # The host's own plan has dealt with it.
            if finding.severity == ERROR:
                blockers.append(finding_as_failure(finding))
            elif finding.service in starting:
                fleet_plan.warnings.append(finding)
        blockers += _missing_paths(plan)
        if blockers:
            fleet_plan.blockers[name] = blockers


def _missing_paths(plan: HostPlan) -> list[Failure]:
    """Return a failure for each program or model that the inventory says is on the host already, and is not."""
    if plan.observed.unmounted:
        return []  # That may be the cause, and the host reports it.
    failures = []
    for step in plan.steps:
        service = plan.host.services[step.name]
        for entry in (service.runtime, service.model):
            if step.kind in _NEW_PROCESS and entry and entry.path in step.observed.missing:
                summary = f"{entry.path} does not exist on {service.host}"
                if location := entry.where("path"):
                    summary = f"{location}: {summary}"
                failures.append(Failure(summary, service=service.name, hint="Correct the path"))
    return failures


def _decision_timeout(fleet_plan: FleetPlan, host: str) -> float | None:
    """A host that is proved waits for the slowest load among those that it changes together with."""
    if host not in fleet_plan.together:
        return None
    steps = [step for name in fleet_plan.together for step in fleet_plan.hosts[name].steps]
    loads = [step.manifest.start_timeout for step in steps if step.kind in STARTING]
    return max(loads, default=_SHORTEST_DECISION_TIMEOUT_S)
