"""Keeping a secret in `args` or `env` out of units. It blocks the start of its own service, and nothing else."""

from dataclasses import replace

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.failure import Failure
from hostctl.check.rules.conflicts import conflict
from hostctl.check.rules.secrets import EXPOSED_SECRET, exposed_secrets
from hostctl.deploy.plan.plans import HostPlan
from hostctl.inventory.model.fleet import Fleet, Service


def keep_secrets_out(fleet: Fleet, plan: HostPlan) -> None:
    """Take out of the plan each step that would start such a service, or write its secret to the host."""
    kept = []
    for step in plan.steps:
        service = plan.host.services[step.name]
        problem = _problem(fleet, service)
        if problem is None or step.kind in (StepKind.RETIRE, StepKind.UPDATE, StepKind.AWAIT):
            kept.append(step)  # An update changes no word of what the unit runs.
        elif step.kind is StepKind.STOP:
            kept.append(replace(step, keeps_unit=True))
        elif step.kind is StepKind.INSTALL:
            plan.notes.append(f"{service.name}: its unit is not written: {problem}")
        elif service.pipeline or _replaces_another(service, plan):
            # Leaving out only this start would stop a service for nothing.
            plan.refusals.append(Failure(problem, service=service.name))
        else:
            plan.left_out.append(Failure(f"it is not started: {problem}", service=service.name))
    plan.steps = kept


def _problem(fleet: Fleet, service: Service) -> str | None:
    if not service.managed or EXPOSED_SECRET in service.ignore:
        return None
    problems = [f"{finding.message}; {finding.fix} [{finding.code}]" for finding in exposed_secrets(fleet, service)]
    return ". ".join(problems) or None


def _replaces_another(service: Service, plan: HostPlan) -> bool:
    stopped = [
        plan.host.services[step.name] for step in plan.steps if step.stops_something and not step.manifest.enabled
    ]
    return any(conflict(service, other) for other in stopped)
