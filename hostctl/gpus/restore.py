"""`hostctl restore-gpu`: the host says what would come back, and then ends the hold."""

from collections.abc import Iterable

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.freeing import PLAN_RESTORE, RESTORE, RestorePlan, RestoreRequest
from hostctl.gpus.hold_calls import Say, ask_for_plan, ask_to_act, split_pipelines
from hostctl.gpus.host_inventory import build_host_inventory
from hostctl.gpus.targets import with_host
from hostctl.history.operator import operator
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.targets import parse_target


@frozen
class PlannedRestore:
    fleet: Fleet
    host: Host
    request: RestoreRequest
    plan: RestorePlan

    def apply(self, say: Say) -> list[str]:
        """End the holds and start what they stopped. Return a warning for each thing that is left to the user."""
        reply = ask_to_act(self.host, RESTORE, self.request, say)
        warnings = not_started_warnings(self.host, reply.not_started)
        for service, _ in split_pipelines(self.fleet, self.host, self.plan.start):
            warnings.append(f"the pipeline of {service.label} answers only once its ranks have met again by themselves")
        return warnings


def not_started_warnings(host: Host, services: Iterable[str]) -> list[str]:
    advice = f"To start it: hostctl deploy {host.name}"
    return [f"{name} is enabled, but the hold did not stop it. {advice}" for name in services]


def plan_restore(fleet: Fleet, target: str, *, start: bool) -> PlannedRestore:
    """Ask the host which holds on HOST or HOST:GPU would end, and what would start. It changes nothing."""
    host, gpu = parse_target(fleet, with_host(fleet, target))
    request = RestoreRequest(inventory=build_host_inventory(fleet, host), gpu=gpu, by=operator(), start=start)
    return PlannedRestore(fleet, host, request, ask_for_plan(host, PLAN_RESTORE, request))
