"""Planning one host: a verdict on each of its services, and what follows from them together."""

from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.host_state import HostState
from hostctl.check.rules.boot import boot_conflicts, boot_units
from hostctl.check.rules.findings import ERROR, Finding
from hostctl.deploy.gateway.plan import after_its_port_is_free, plan_gateway
from hostctl.deploy.plan.around_trials import respect_trials
from hostctl.deploy.plan.artifacts import missing_artifacts
from hostctl.deploy.plan.exposed_secrets import keep_secrets_out
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.deploy.plan.plans import HostPlan
from hostctl.deploy.plan.request import DEPLOY, Request
from hostctl.deploy.plan.steps import PlanOptions, Verdict, decide
from hostctl.deploy.units.render import UnitRenderer
from hostctl.inventory.model.fleet import Fleet, Service


@frozen
class PlanScope:
    """The services that a plan is about, by label."""

    planned: set[str]
    restart: set[str] = field(default_factory=set)
    renew: set[str] = field(default_factory=set)
    """Those that, if they are started, start as this hostctl would and not as they were last proved."""


def plan_host(
    fleet: Fleet, name: str, observed: HostState, renderer: UnitRenderer, request: Request, scope: PlanScope
) -> HostPlan:
    """Return the steps, notes and refusals of one host. Its `change` is not made yet."""
    plan = HostPlan(fleet.hosts[name], observed)
    services = [service for service in plan.host.services.values() if service.label in scope.planned]
    # The enabled ones come first, since what is built for them lets a disabled service have its unit too.
    for service in sorted(services, key=lambda service: not service.enabled):
        verdict = _decide_service(fleet, plan, service, renderer, request, scope)
        if verdict.step:
            plan.steps.append(verdict.step)
        if verdict.refusal:
            plan.refusals.append(verdict.refusal)
        if verdict.note:
            plan.notes.append(f"{service.name}: {verdict.note}")
    order = [service.name for service in services]
    plan.steps.sort(key=lambda step: order.index(step.name))
    keep_secrets_out(fleet, plan)
    plan.refusals += _boot_races(plan)
    for step in plan.steps:
        if step.manifest.starts_at_boot and step.observed.file_state == "static":
            plan.notes.append(
                f"{step.name}: its unit has no [Install] section, so hostctl cannot make it start at boot"
            )
    if not request.services:
        plan.notes += [f"{orphan}: {state.remarks[-1]}" for orphan, state in observed.services.items() if state.orphan]
    if request.action == DEPLOY and not request.services:
        stopping = [step.observed.record or step.manifest for step in plan.steps if step.stops_something]
        plan.gateway = after_its_port_is_free(plan_gateway(fleet, plan.host, observed.gateway), stopping)
    return plan


def _decide_service(
    fleet: Fleet, plan: HostPlan, service: Service, renderer: UnitRenderer, request: Request, scope: PlanScope
) -> Verdict:
    wanted = build_manifest(fleet, service)
    observed = plan.observed.services[service.name]
    record = observed.record
    unmet = missing_artifacts(plan.host, [service], plan.observed.unmet)
    unmet_runtimes = [artifact.source for artifact in unmet if not artifact.is_model]
    if unmet_runtimes:
        # Two runtimes with one source are one build, whatever their names.
        being_built = [artifact.source for artifact in plan.artifacts]
        has_runtime = all(source in being_built for source in unmet_runtimes)
    else:
        has_runtime = wanted.program not in observed.missing
    options = PlanOptions(
        restart=service.label in scope.restart,
        renew=service.label in scope.renew,
        overwrite=request.overwrite,
        asked_by_name=request.action != DEPLOY,
        has_runtime=has_runtime,
        unprepared=tuple(artifact.label for artifact in unmet),
        template_changed=record is not None and record.template_digest != renderer.template_digest(service),
        unit_is_outdated=record is not None and renderer.is_outdated(service, record),
    )
    verdict = decide(wanted, observed, options)
    return respect_trials(service.name, verdict, plan.observed.trials, asked_by_name=options.asked_by_name)


def _boot_races(plan: HostPlan) -> list[Failure]:
    """Refuse a start that would fight, at the next boot, with a unit that the plan leaves alone.

    That unit is an orphan, or a service that was not named.
    """
    in_plan = {step.name for step in plan.steps}
    starting = {step.name for step in plan.steps if step.kind in (StepKind.START, StepKind.RESTART)}
    rivals = []
    for unit in boot_units(plan.host, plan.observed.services):
        is_left_alone = not unit.is_planned and unit.service.name not in in_plan
        if is_left_alone or unit.service.name in starting:
            rivals.append(unit)
    checked = {name for name in starting if "boot-conflict" not in plan.host.services[name].ignore}
    races = boot_conflicts(plan.host, rivals)
    return [finding_as_failure(race) for race in races if race.severity == ERROR and race.service in checked]


def finding_as_failure(finding: Finding) -> Failure:
    return Failure(f"{finding.message}; {finding.fix} [{finding.code}]", service=finding.service)
