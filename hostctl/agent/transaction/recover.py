"""The two ways in which a change ends, and the recovery that picks one after a kill or a boot.

Each of them can be repeated from any point at which it was cut off.

Enabling one unit and disabling another cannot be made atomic. So the commit is one rename of committed.json, and
recovery reads that file to finish or undo. It runs as the change's ExecStopPost=, since Restart= and OnFailure= miss a
`systemctl stop`.
"""

from collections.abc import Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.change import STARTING, STOPPING, Barrier, ChangeStep, StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import ServiceRecord, State
from hostctl.agent.services.bystanders import recheck_bystanders
from hostctl.agent.services.lifecycle import start_and_prove, stop_and_release
from hostctl.agent.state.generations import add_generation, read_generations, replace_generations
from hostctl.agent.state.proved_programs import tidy_stamps
from hostctl.agent.state.store import read_committed
from hostctl.agent.system.files import remove
from hostctl.agent.system.systemd import Unit, is_running
from hostctl.agent.transaction.barriers import pass_barrier
from hostctl.agent.transaction.change_log import ChangeLog, LogEntry, Stage
from hostctl.agent.transaction.install_units import install_committed, restore_committed
from hostctl.agent.transaction.journal import Journal, UnitBefore, read_journal
from hostctl.agent.transaction.report import end_change
from hostctl.agent.transaction.trials import begin_trial, forget_kept_trial, kept_steps

_REBOOTED = Failure(
    "the host rebooted or lost power before the commit, and booted what was last proved", FailureCode.CUT_OFF
)
_KILLED = Failure("the change was killed, or hung, before its commit", FailureCode.CUT_OFF)
_UP = ("active", "activating")


def recover_command(context: Context, arguments: list[str]) -> int:
    if not context.paths.journal.exists():
        return 0
    # A host that is shutting down starts nothing, so its next boot does the recovery.
    if context.systemd.systemctl("is-system-running", check=False).stdout.strip() != "stopping":
        recover(context, at_boot="boot" in arguments)
    return 0


def recover(context: Context, *, at_boot: bool = False) -> None:
    """End the change in the journal: finish it if it was committed, and otherwise undo it."""
    journal = read_journal(context.paths)
    if journal is None:
        return
    if read_committed(context.paths).change == journal.id:
        complete(context, journal, at_boot=at_boot)
    elif at_boot:
        # The candidates went with /run, and the units that are still enabled start as soon as this has ended.
        remove(context.paths.reserve)
        restore_committed(context, journal.steps)
        end_change(context, journal, Outcome.ROLLED_BACK, [_REBOOTED])
    else:
        roll_back(context, journal, ChangeLog(context, journal.id).failures() or (_KILLED,))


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
        _queue(
            context,
            "start",
            [step for step in [*journal.steps_of(*STARTING), *kept_steps(journal)] if not step.after.on_demand],
        )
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


def roll_back(context: Context, journal: Journal, failures: tuple[Failure, ...]) -> None:
    """Stop what the change started, and start and prove what it stopped."""
    log = ChangeLog(context, journal.id)
    log.add(LogEntry(stage=Stage.UNDO, text=f"rolling back: {failures[0].headline}", failures=failures))
    remove(context.paths.reserve)

    steps = journal.steps_of(StepKind.START, *STOPPING)
    units = context.systemd.show([step.unit for step in steps], ["ActiveState", "Job", "InvocationID"])
    touched = [step for step in steps if not _still_runs(journal.units_before[step.name], units[step.unit])]
    leaving = [step.manifest for step in touched if _needs_a_stop(units[step.unit])]
    returning = [step.before for step in touched if _was_serving(step, journal.units_before[step.name])]
    returning += _displaced(context, journal)
    names = [record.name for record in returning]
    try:
        log.warn(stop_and_release(context, leaving, log.say))
        restore_committed(context, journal.steps)
        if returning:
            pass_barrier(context, journal, Barrier.UNDONE)
            log.enter(Stage.RESTORE, f"starting {', '.join(names)} again")
            start_and_prove(context, returning, log.say)
        log.enter(Stage.RESTORED)
    except AgentError as error:
        end_change(context, journal, Outcome.FAILED, failures, rollback_failures=error.failures, not_restored=names)
    except OSError as error:
        second = [Failure(str(error))]
        end_change(context, journal, Outcome.FAILED, failures, rollback_failures=second, not_restored=names)
    else:
        end_change(context, journal, Outcome.ROLLED_BACK, failures)


def _displaced(context: Context, journal: Journal) -> list[ServiceRecord]:
    """Return the services that the change stopped to make room."""
    units = context.systemd.show([record.unit for record in journal.displaceable], ["ActiveState"])
    return [record for record in journal.displaceable if units[record.unit]["ActiveState"] not in _UP]


def _still_runs(before: UnitBefore, unit: Unit) -> bool:
    """Whether the process from before the change is still there, with no stop on its way."""
    if not before.running or unit["InvocationID"] != before.invocation:
        return False
    if unit["ActiveState"] == "active":
        return not unit["Job"]
    return unit["ActiveState"] == "activating"


def _needs_a_stop(unit: Unit) -> bool:
    # A start that waits for another unit leaves its own inactive, with a job.
    return is_running(unit) or unit["ActiveState"] == "failed"


def _was_serving(step: ChangeStep, before: UnitBefore) -> bool:
    """One that was only crashing over and over is not worth bringing back."""
    return before.active or (before.running and step.was_loading)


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
