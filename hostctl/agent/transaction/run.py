"""The change itself, in a transient unit that outlives SSH. Wherever it is cut off, `recover` takes over."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.change import STARTING, STOPPING, Barrier, StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.routing.publish import pause_routes
from hostctl.agent.services.drain import Drain
from hostctl.agent.services.lifecycle import raise_if_exited, stop_and_release
from hostctl.agent.services.read_ahead import read_ahead
from hostctl.agent.services.readiness import held_memory
from hostctl.agent.state.start_status import last_start
from hostctl.agent.state.store import Committed, read_committed, read_lasting, write_candidates, write_committed
from hostctl.agent.system.files import remove
from hostctl.agent.transaction.barriers import pass_barrier
from hostctl.agent.transaction.change_log import Cancelled, ChangeLog, Stage
from hostctl.agent.transaction.complete import complete
from hostctl.agent.transaction.homes import carry_home
from hostctl.agent.transaction.install_units import archive, install_candidates
from hostctl.agent.transaction.journal import Journal, read_journal
from hostctl.agent.transaction.roll_back import roll_back
from hostctl.agent.transaction.starts import prove_in_turn

_POLL_S = 0.05


def change_command(context: Context, arguments: list[str]) -> int:
    journal = read_journal(context.paths)
    assert journal is not None
    log = ChangeLog(context, journal.id)
    failures: tuple[Failure, ...] = ()
    try:
        records = _new_records(context, journal)
        _stop_old(context, journal, log, records)
        records |= _start_new(context, journal, log, records)
        log.raise_if_cancelled()
        _commit(context, journal, log, records)
    except AgentError as error:
        failures = error.failures
    except Cancelled as cancelled:
        failures = (cancelled.failure,)
    except OSError as error:
        failures = (Failure(str(error)),)

    # The file decides, since the commit's rename may have happened even though syncing it failed.
    if read_committed(context.paths).change == journal.id:
        complete(context, journal)
    else:
        roll_back(context, journal, failures)
    return 0


def _new_records(context: Context, journal: Journal) -> dict[str, ServiceRecord]:
    """Return every record that the host will have after the commit."""
    records = dict(read_committed(context.paths).services)
    for step in journal.steps:
        if step.new:
            records[step.name] = step.new
        else:
            records.pop(step.name, None)
    return records


def _stop_old(context: Context, journal: Journal, log: ChangeLog, records: dict[str, ServiceRecord]) -> None:
    """Drain and stop what has to go, and put the candidates in its place."""
    stopping = [step for step in journal.steps_of(*STOPPING) if journal.was_running(step)]
    leaving = [step.before for step in stopping]
    # A unit must be stopped by the definition that started it, so one that restarts gets its candidate after its stop.
    installed_late = [step for step in stopping if step.kind is StepKind.RESTART and step.after.managed]
    installed_early = []
    for step in journal.steps:
        gets_a_guard = step.new is not None and not step.new.is_own
        if (gets_a_guard or step.kind in (StepKind.START, StepKind.RESTART)) and step not in installed_late:
            installed_early.append(step)
    install_candidates(context, installed_early)

    if leaving:
        arriving = [step.after for step in journal.steps_of(StepKind.START, StepKind.RESTART)]
        read_ahead(context, arriving, log.say, log.raise_if_cancelled)

    log.enter(Stage.DRAIN)
    drain = Drain(context, pause_routes(context, leaving, log.say, log.raise_if_cancelled), log.say)
    drain.wait(log.raise_if_cancelled)
    pass_barrier(context, journal, Barrier.DRAINED, log.raise_if_cancelled)
    log.raise_if_cancelled()

    def before_stop() -> None:
        # A request may have come since the drain. Past the barrier it is not waited for, since the other hosts stop.
        if journal.changes_with_others:
            drain.look()
        else:
            drain.wait(log.raise_if_cancelled)
        log.enter(Stage.STOP, f"stopping {_names(leaving)}")

    write_candidates(context.paths, records)
    log.warn(stop_and_release(context, leaving, log.say, before_stop, lambda: log.record_cuts(drain.cut())))
    install_candidates(context, installed_late)
    log.warn(carry_home(context.paths, journal))
    pass_barrier(context, journal, Barrier.STOPPED, log.raise_if_cancelled)


def _start_new(
    context: Context, journal: Journal, log: ChangeLog, records: dict[str, ServiceRecord]
) -> dict[str, ServiceRecord]:
    """Start and prove the new services, and return their records with the memory that each was seen to hold."""
    since = context.clock.time()
    starting = [step.after for step in journal.steps_of(*STARTING)]
    if starting:
        verb = "starting" if journal.steps_of(StepKind.START, StepKind.RESTART) else "waiting for"
        log.enter(Stage.START, f"{verb} {_names(starting)}")
    proved = prove_in_turn(context, journal, log, records)
    log.enter(Stage.PROVED)

    if journal.decision_timeout_s is not None:
        workers = [record for record in starting if record.pipeline and record.pipeline.rank > 0]
        _await_decision(context, log, journal.decision_timeout_s, workers, since)
        for record in workers:
            # A worker had barely begun to load when it was taken as started, so it is measured again.
            with suppress(AgentError):
                proved[record.name] = replace(record, measured_mib=held_memory(record))
    return proved


def _await_decision(
    context: Context, log: ChangeLog, timeout: float, workers: Sequence[ServiceRecord], since: float
) -> None:
    log.enter(Stage.AWAIT_DECISION, "waiting until the other hosts are proved")
    deadline = context.clock.monotonic() + timeout
    pids = {}
    for record in workers:
        status = last_start(context.paths, record.name)
        if status and status.pid:
            pids[record.name] = status.pid
    while not log.may_commit():
        raise_if_exited(context, pids, since)
        if context.clock.monotonic() > deadline:
            raise AgentError(Failure(f"the controller did not commit it within {timeout:g} s", FailureCode.CUT_OFF))
        context.clock.sleep(_POLL_S)


def _commit(context: Context, journal: Journal, log: ChangeLog, records: dict[str, ServiceRecord]) -> None:
    paths = context.paths
    log.enter(Stage.COMMIT)
    remove(paths.reserve)
    if journal.trial is None:
        archive(paths, journal)
    records = _lasting_records(context, journal, records)
    retired = set(read_committed(paths).retired) | {step.name for step in journal.steps_of(StepKind.RETIRE)}
    committed = Committed(
        number=journal.commit_number + 1,
        change=journal.id,
        services=records,
        retired=tuple(sorted(retired - records.keys())),
    )
    write_committed(paths, committed)


def _lasting_records(context: Context, journal: Journal, records: dict[str, ServiceRecord]) -> dict[str, ServiceRecord]:
    """Return what to commit. That has nothing of a trial, whether this change begins it or finds it running."""
    lasting = dict(read_lasting(context.paths).services)
    if journal.trial:
        return lasting
    for step in journal.steps:
        if step.new:
            lasting[step.name] = records[step.name]
        else:
            lasting.pop(step.name, None)
    return lasting


def _names(records: Sequence[ServiceRecord]) -> str:
    return ", ".join(record.name for record in records)
