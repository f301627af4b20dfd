"""How a change ends that was not committed. It can be repeated from any point at which it was cut off."""

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.change import STOPPING, Barrier, ChangeStep, StepKind
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.lifecycle import start_and_prove, stop_and_release
from hostctl.agent.system.files import remove
from hostctl.agent.system.systemd import Unit, is_running
from hostctl.agent.transaction.barriers import pass_barrier
from hostctl.agent.transaction.change_log import ChangeLog, LogEntry, Stage
from hostctl.agent.transaction.homes import return_home
from hostctl.agent.transaction.install_units import restore_committed
from hostctl.agent.transaction.journal import Journal, UnitBefore
from hostctl.agent.transaction.report import end_change

_UP = ("active", "activating")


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
        return_home(context.paths, journal)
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
