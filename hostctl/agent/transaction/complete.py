"""How a change ends once it is committed. It can be repeated from any point at which it was cut off."""

from collections.abc import Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.change import STARTING, STOPPING, ChangeStep, StepKind
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import State
from hostctl.agent.services.bystanders import recheck_bystanders
from hostctl.agent.state.generations import add_generation, read_generations, replace_generations
from hostctl.agent.state.proved_programs import tidy_stamps
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.change_log import ChangeLog, Stage
from hostctl.agent.transaction.install_units import install_committed
from hostctl.agent.transaction.journal import Journal
from hostctl.agent.transaction.report import end_change
from hostctl.agent.transaction.trials import begin_trial, forget_kept_trial, kept_steps


def complete(context: Context, journal: Journal, *, at_boot: bool = False) -> None:
    """Do all that follows the commit."""
    log = ChangeLog(context, journal.id)
    log.enter(Stage.SETTLE)
    if journal.trial:
        begin_trial(context, journal, journal.trial, at_boot=at_boot)
        if not at_boot:
            log.warn(recheck_bystanders(context, skip={journal.trial.service}))
        end_change(context, journal, Outcome.DONE, [])
        return
    if journal.keeps_trial:
        forget_kept_trial(context.paths, journal.keeps_trial)
    if at_boot:
        _queue(context, "stop", journal.steps_of(StepKind.STOP, StepKind.RETIRE))
    failures = install_committed(context, journal.steps)
    if at_boot:
        enabled = [*journal.steps_of(*STARTING), *kept_steps(journal)]
        _queue(context, "start", [step for step in enabled if not step.after.on_demand])
    elif journal.steps:
        log.warn(recheck_bystanders(context, skip={step.name for step in journal.steps_of(*STARTING)}))
    try:
        _keep_generations(context, journal)
    except (AgentError, OSError) as error:
        log.warn([f"the change stands, but it could not be kept as a generation: {error}"])
    tidy_stamps(context.paths, read_committed(context.paths).services)
    if journal.gateway and journal.gateway.after_commit:
        # It is slow to import, and few changes need it.
        from hostctl.agent.routing.install import install_postponed

        failures = [*failures, *install_postponed(context)]
    end_change(context, journal, Outcome.DONE, failures)


def _queue(context: Context, verb: str, steps: Sequence[ChangeStep]) -> None:
    """Ask systemd for these jobs without waiting, since their units are ordered after the recovery."""
    if steps:
        context.systemd.systemctl(verb, "--no-block", "--", *(step.unit for step in steps), check=False)


def _keep_generations(context: Context, journal: Journal) -> None:
    paths = context.paths
    committed = read_committed(paths)
    for step in journal.steps:
        if step.inherited or step.becomes:
            replace_generations(paths, step.name, step.inherited)
    for step in [*journal.steps_of(StepKind.START, StepKind.INSTALL, *STOPPING), *kept_steps(journal)]:
        if step.becomes:
            continue
        if step.old and not read_generations(paths, step.name):
            # It was adopted, or deployed in format 1. There would otherwise be nothing to go back to.
            add_generation(paths, Generation(number=journal.commit_number, record=step.old))
        record = committed.services.get(step.name) or replace(step.before, state=State.RETIRED)
        generation = Generation(
            number=committed.number,
            record=record,
            change=journal.id,
            action=journal.action,
            by=journal.by,
            time=journal.time,
            state_before=step.old_state,
            entry_before=step.old.entry if step.old else None,
        )
        add_generation(paths, generation)
