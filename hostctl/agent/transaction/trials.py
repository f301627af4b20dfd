"""What a change must know of trials: it may begin one or keep one, and otherwise leaves them alone."""

from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.messages.change import ChangeStep, StepKind
from hostctl.agent.messages.events import format_time
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import State
from hostctl.agent.messages.trials import Trial, TrialTerms
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.start_status import last_start
from hostctl.agent.state.store import read_lasting
from hostctl.agent.state.trials import add_trial, forget_trial, read_ending, read_trials, trials_in_force
from hostctl.agent.system.files import remove
from hostctl.agent.transaction.install_units import candidate_files
from hostctl.agent.transaction.journal import Journal


def allow_for_trials(paths: Paths, journal: Journal) -> Journal:
    """Return the journal as it must be beside the trials in force, or raise Refused if it would disturb one."""
    trials = {trial.id: trial for trial in trials_in_force(paths)}
    if journal.keeps_trial:
        kept = trials.pop(journal.keeps_trial, None)
        if kept is None or read_ending(paths, kept):
            raise Refused(Failure("the trial has ended meanwhile", FailureCode.STALE, hint="Try it again"))
        journal = replace(journal, steps=tuple(_from_before_the_trial(paths, kept, step) for step in journal.steps))
    for trial in trials.values():
        for step in journal.steps:
            if step.name in trial.records or (step.kind is StepKind.START and trial.shares_with(step.manifest)):
                raise Refused(Failure(trial.describe_for(step.name), FailureCode.BUSY, step.name, trial.hint))
    return replace(journal, enabled=(*journal.enabled, *(trial.service for trial in trials.values())))


def begin_trial(context: Context, journal: Journal, terms: TrialTerms, *, at_boot: bool) -> None:
    """Follow the commit of a trial. Its unit stays a candidate, and nothing changes in what a boot starts."""
    paths = context.paths
    (own_step,) = [step for step in journal.steps if step.name == terms.service]
    displacing = journal.steps_of(StepKind.STOP)
    start = last_start(paths, terms.service)
    records = {step.name: step.after for step in displacing}
    records[terms.service] = replace(own_step.after, measured_mib=start.memory_mib if start else None)
    candidates = [file for file in candidate_files(paths, own_step) if file.is_relative_to(paths.candidate_units)]
    ends_at = context.clock.time() + terms.duration_s
    trial = Trial(
        **vars(terms),
        id=journal.id,
        by=journal.by,
        ends_at=ends_at,
        until=format_time(ends_at),
        records=records,
        stopped=tuple(step.before for step in displacing if journal.was_running(step)),
        candidate_files=tuple(map(str, candidates)),
        hidden_files=own_step.displaces,
    )
    add_trial(paths, trial, in_force=not at_boot)
    remove(paths.candidate_records)


def forget_kept_trial(paths: Paths, trial_id: str) -> None:
    for trial in read_trials(paths):
        if trial.id == trial_id:
            forget_trial(paths, trial)


def kept_steps(journal: Journal) -> list[ChangeStep]:
    """Return the step that keeps a trial, if any. It starts nothing, yet it enables a service as a start does."""
    if not journal.keeps_trial:
        return []
    updates = journal.steps_of(StepKind.UPDATE)
    return [step for step in updates if step.old_state is State.DISABLED and step.after.enabled]


def _from_before_the_trial(paths: Paths, trial: Trial, step: ChangeStep) -> ChangeStep:
    """A trial that is kept is one change from what was committed before it, and a rollback goes back to that."""
    if step.name not in trial.records:
        return step
    old = read_lasting(paths).services.get(step.name)
    if step.name == trial.service:
        return replace(step, old=old, old_state=State.DISABLED, displaces=trial.hidden_files)
    return replace(step, old=old, old_state=old.state if old else State.ENABLED)
