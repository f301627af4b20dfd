"""Every other plan leaves a trial alone, with what it displaced and the room that those need."""

from collections.abc import Iterable

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.trials import Trial
from hostctl.deploy.plan.steps import Verdict


def respect_trials(service: str, verdict: Verdict, trials: Iterable[Trial], *, asked_by_name: bool) -> Verdict:
    """Return the verdict on a service, unless a trial is in its way. A deploy then says so, and any other refuses."""
    step = verdict.step
    for trial in trials:
        needs_its_room = step is not None and step.kind is StepKind.START and trial.shares_with(step.manifest)
        if service not in trial.records and not needs_its_room:
            continue
        if asked_by_name:
            return Verdict(refusal=Failure(trial.describe_for(service), FailureCode.BUSY, service, trial.hint))
        return Verdict(note=f"left as it is: {trial.describe_for(service)}")
    return verdict
