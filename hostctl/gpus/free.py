"""`hostctl free-gpu`: the host makes a plan, the user approves it, and the host carries it out."""

from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.freeing import FREE, PLAN_FREE, FreePlan, FreeReply, FreeRequest
from hostctl.errors import HostctlError, InvalidInput
from hostctl.gpus.hold_calls import Say, ask_for_plan, ask_to_act, split_pipelines
from hostctl.gpus.host_inventory import build_host_inventory
from hostctl.gpus.targets import with_host
from hostctl.history.operator import operator
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.targets import parse_target

LONGEST_REASON = 1000
LONGEST_LOAN_DAYS = 365


@frozen
class PlannedFree:
    host: Host
    request: FreeRequest
    plan: FreePlan
    warnings: list[str]

    @property
    def to_approve(self) -> tuple[str, ...]:
        """The keys of what will be stopped or killed. A plan that will be refused has none."""
        if self.plan.refusal:
            return ()
        return (*(workload.key for workload in self.plan.stop), *(process.key for process in self.plan.kill))

    def raise_if_refused(self) -> None:
        if self.plan.refusal:
            raise HostctlError(f"{self.host.name}: {self.plan.refusal.message}")

    def apply(self, say: Say) -> FreeReply:
        """Free the GPUs. A plan that will be refused also goes to the host, which records the refusal."""
        return ask_to_act(self.host, FREE, replace(self.request, approved=self.to_approve), say)


def plan_free(
    fleet: Fleet,
    target: str,
    *,
    kill: bool,
    reason: str | None,
    timeout_s: float,
    loan_s: float | None = None,
    for_command: bool = False,
) -> PlannedFree:
    """Ask the host what freeing HOST or HOST:GPU would stop. It changes nothing."""
    if reason and len(reason) > LONGEST_REASON:
        raise InvalidInput(f"a reason has at most {LONGEST_REASON:,} characters; put more in `hostctl note`")
    if loan_s is not None and loan_s > LONGEST_LOAN_DAYS * 24 * 3600:
        raise InvalidInput(f"a loan lasts at most {LONGEST_LOAN_DAYS} days; without --for, the hold has no end")
    host, gpu = parse_target(fleet, with_host(fleet, target))
    request = FreeRequest(
        inventory=build_host_inventory(fleet, host),
        gpu=gpu,
        by=operator(),
        reason=reason,
        kill=kill,
        timeout_s=timeout_s,
        loan_s=loan_s,
        for_command=for_command,
    )
    plan = ask_for_plan(host, PLAN_FREE, request)
    return PlannedFree(host, request, plan, _pipeline_warnings(fleet, host, plan))


def _pipeline_warnings(fleet: Fleet, host: Host, plan: FreePlan) -> list[str]:
    warnings = []
    for service, elsewhere in split_pipelines(fleet, host, plan.stop):
        assert service.pipeline is not None
        labels = ", ".join(member.label for member in elsewhere)
        warnings.append(
            f"{service.name} is in the pipeline {service.pipeline.name}: {labels} cannot answer without it."
        )
    return warnings
