"""Stopping units until their memory is back, and starting them until they are proved."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.gpus.capacity import gpu_vendors
from hostctl.agent.gpus.drivers import Card, read_cards
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import Manifest, ServiceRecord
from hostctl.agent.services.clearance import Clearance
from hostctl.agent.services.load_monitor import is_alive
from hostctl.agent.services.stop import stop_services
from hostctl.agent.state.paths import wanted_unit
from hostctl.agent.state.start_status import StartOutcome, forget_start, last_start
from hostctl.agent.system.mounts import unmounted
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.systemd import StartJob, is_running

RELEASE_TIMEOUT_S = 60
_RELEASE_SLACK_MIB = 256
# Each start runs a guard and a proof, and a hundred of those at once would starve systemd.
_MOST_STARTS_AT_ONCE = 12
_QUIET_S = 0.5
_POLL_S = 0.02


def stop_and_release(
    context: Context,
    services: Sequence[Manifest],
    say: Callable[[str], None],
    before_stop: Callable[[], None] = lambda: None,
    after_order: Callable[[], None] = lambda: None,
) -> list[str]:
    """Stop these services, and return a warning for each card whose memory does not come back.

    `before_stop` is called at the last moment before the stop, and `after_order` as soon as systemd has the order.
    """
    if not services:
        return []
    units = [service.unit for service in services]
    vendors = gpu_vendors(services)
    cards = read_cards(vendors).cards
    pids = {holder.pid for card in cards for holder in card.holders if owner_of(holder.pid).system_unit in units}
    unowned_before = {card.pci: card.unattributed_mib or 0 for card in cards}

    before_stop()
    stop_services(context, services, after_order)
    for service in services:
        forget_start(context.paths, service.name)

    began = context.clock.monotonic()
    has_said = False
    while True:
        found = [_not_released(card, pids, unowned_before.get(card.pci, 0)) for card in read_cards(vendors).cards]
        problems = [problem for problem in found if problem]
        waited = context.clock.monotonic() - began
        if not problems or waited > RELEASE_TIMEOUT_S:
            return [f"{RELEASE_TIMEOUT_S} s after the stop, {problem}. See `hostctl status`" for problem in problems]
        if waited > _QUIET_S and not has_said:
            say(f"waiting for the memory: {problems[0]}")
            has_said = True
        context.clock.sleep(_POLL_S)


def start_and_prove(
    context: Context,
    records: Sequence[ServiceRecord],
    say: Callable[[str], None],
    interrupt: Callable[[], None] = lambda: None,
) -> None:
    """Start these services side by side, and raise AgentError, with the engine's last lines, as soon as one fails."""
    if not records:
        return
    since = context.clock.time()
    # Refusals and earlier crashes count towards systemd's limit on starts.
    context.systemd.systemctl("reset-failed", "--", *(record.unit for record in records), check=False)
    last_said: dict[str, str] = {}

    def tell_progress(name: str, outcome: StartOutcome) -> None:
        status = last_start(context.paths, name)
        if status and status.outcome is outcome and last_said.get(name) != status.message:
            last_said[name] = status.message
            say(f"{name}: {status.message}")

    # Ranks go first, since other hosts wait for them. Going by name keeps the order in which a card's services load.
    waiting = sorted(records, key=lambda record: (record.pipeline is None, record.name))
    jobs: dict[str, StartJob] = {}
    began: dict[str, float] = {}
    with ExitStack() as stack:
        clearance = stack.enter_context(closing(Clearance(context, records)))
        while True:
            interrupt()
            clearance.close_if_old()
            while waiting and len(jobs) < _MOST_STARTS_AT_ONCE:
                record = waiting.pop(0)
                began[record.name] = context.clock.monotonic()
                jobs[record.name] = stack.enter_context(closing(context.systemd.start_in_background(record.unit)))
            for record in [record for record in records if record.name in jobs]:
                try:
                    if jobs[record.name].has_ended():
                        _confirm_start(context, record, jobs.pop(record.name), interrupt)
                        tell_progress(record.name, StartOutcome.PROVED)
                    else:
                        _check_deadline(record, context.clock.monotonic() - began[record.name])
                        tell_progress(record.name, StartOutcome.WAITING)
                except AgentError as error:
                    raise _with_log(context, record.name, error.failures[0], since) from None
            if not jobs and not waiting:
                return
            context.clock.sleep(_POLL_S)


def raise_if_exited(context: Context, pids: Mapping[str, int], since: float) -> None:
    """Check on a pipeline's workers, by name. A worker's load goes on long after it was taken as started."""
    for name, pid in pids.items():
        if not is_alive(pid):
            failure = Failure("its process exited before its pipeline was proved", FailureCode.EXITED)
            raise _with_log(context, name, failure, since)


def _not_released(card: Card, pids: set[int], unowned_before: int) -> str | None:
    for holder in card.holders:
        if holder.pid in pids:
            return f"{holder.describe()} still holds the card at {card.pci}"
    unowned_mib = (card.unattributed_mib or 0) - unowned_before
    if unowned_mib > _RELEASE_SLACK_MIB:
        return f"{unowned_mib} MiB of the card at {card.pci} has not come back"
    return None


def _check_deadline(record: ServiceRecord, waited: float) -> None:
    """Our own units have a time-out. A hand-written oneshot has none, and any other may have switched its own off."""
    if not record.is_own and waited > record.start_timeout:
        summary = f"after {record.start_timeout:g} s systemd still does not count it as started"
        raise AgentError(Failure(summary, FailureCode.TIMED_OUT, hint="Check its Type=, or raise its start_timeout"))


def _confirm_start(context: Context, record: ServiceRecord, job: StartJob, interrupt: Callable[[], None]) -> None:
    """The state is read afterwards, since `systemctl start` exits 0 for a start that the guard refused."""
    unit = context.systemd.show([record.unit], ["ActiveState", "MainPID", "InvocationID", "Result"])[record.unit]
    if unit["ActiveState"] != "active":
        unexplained = Failure(job.complaint() or f"it ended at once ({unit['Result']})", FailureCode.SYSTEMD)
        raise AgentError(_why_not_started(context, record) or unexplained)
    # Our own units have run the proof themselves.
    if not record.is_own:
        # A request may be waiting for this start, so what is slow to import waits until it is needed.
        from hostctl.agent.services.readiness import prove

        prove(context, record, int(unit["MainPID"]), unit["InvocationID"], interrupt)


def _why_not_started(context: Context, record: ServiceRecord) -> Failure | None:
    # If systemd could not mount a disk, the guard has not run, and what it last said is old.
    if missing := unmounted(record.mounts):
        return Failure(f"{missing[0]} is not mounted", FailureCode.NOT_MOUNTED)
    status = last_start(context.paths, record.name)
    if status and status.failure:
        return Failure(status.message, status.failure.code)
    name = wanted_unit(record.name)
    units = context.systemd.show([record.unit, name], ["ActiveState", "Job", "Wants"])
    # The start brought the marker along, and only a stop takes it down. systemd may then forget when that was.
    if name in units[record.unit].get("Wants", "").split() and not is_running(units[name]):
        summary = "it was stopped while it started, as by `systemctl stop`, an unmount or a shutdown"
        return Failure(summary, FailureCode.CANCELLED)
    return None


def _with_log(context: Context, service: str, failure: Failure, since: float) -> AgentError:
    from hostctl.agent.services.logs import last_lines

    return AgentError(replace(failure, service=service, log_tail=tuple(last_lines(context, service, since))))
