"""Saying that a service is down or back, and that the host has booted: in the history, and to the owner."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.monitor.examine import Diagnosis
from hostctl.agent.monitor.notify import queue_message
from hostctl.agent.monitor.outages import Condition, is_announced, is_recorded
from hostctl.agent.redact import mask_failure
from hostctl.agent.services.causes import unmount_failure, why_down
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.events import append_events, new_event
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import stored_values
from hostctl.agent.state.watches import Outage, Watch

_BY = "hostctl"
_CAUSE_TIMEOUT_S = 20


@frozen
class _OpenOutages:
    announced: dict[str, bool]
    """For each service that the history has as down, whether a message said so too."""


def report_outage(
    context: Context, record: ServiceRecord, diagnosis: Diagnosis, *, before: Outage | None, after: Outage | None
) -> None:
    """Report what differs between the two."""
    if is_recorded(after):
        with _best_effort():
            _report_down(context, record, diagnosis, announce=is_announced(after))
    elif before is not None:
        _report_recovered(context, record, before)


def report_boot(context: Context) -> dict[str, Watch]:
    """Record a boot, and return a watch for each service that was down before it."""
    watches = {}
    with _best_effort():
        append_events(context.paths, [new_event(context, action="boot", by=_BY, outcome=Outcome.DONE)])
    with _best_effort():
        stored = read_document(context.paths.outages, _OpenOutages) or _OpenOutages({})
        now = context.clock.monotonic()
        for name, announced in stored.announced.items():
            watches[name] = Watch(outage=Outage(began=now, is_recorded=True, is_announced=announced))
    return watches


def keep_outages(paths: Paths, watches: dict[str, Watch]) -> None:
    """Store which outages are open, so that one which spans a boot is still one."""
    announced = {name: is_announced(watch.outage) for name, watch in watches.items() if is_recorded(watch.outage)}
    with _best_effort():
        write_document(paths.outages, _OpenOutages(announced))


def _report_down(context: Context, record: ServiceRecord, diagnosis: Diagnosis, *, announce: bool) -> None:
    event = new_event(context, action="down", by=_BY, outcome=Outcome.DONE)._replace(service=record.name, running=False)
    if diagnosis.condition is Condition.STOPPED:
        append_events(context.paths, [event._replace(reason="stopped by hand")])
        return
    if diagnosis.hang:
        failure = Failure(diagnosis.hang, FailureCode.HUNG)
    elif diagnosis.unmounts:
        failure = unmount_failure(context, diagnosis.unmounts)
    else:
        failure = _find_cause(context, record)
    failure = mask_failure(failure, stored_values(context.paths))
    if announce:
        with _best_effort():
            queue_message(context, record.name, "down", f"is down: {failure.summary.rstrip('.')}")
    append_events(context.paths, [event._replace(outcome=Outcome.FAILED, error=failure.describe(), failure=failure)])


def _find_cause(context: Context, record: ServiceRecord) -> Failure:
    """Return why it is down, or that this is not known. A dead network mount blocks whoever looks at it."""
    causes = [Failure("the cause could not be read", hint=f"See `hostctl logs {record.name}`")]

    def look() -> None:
        with _best_effort():
            causes.append(why_down(context, record))

    thread = threading.Thread(target=look, daemon=True)
    thread.start()
    thread.join(_CAUSE_TIMEOUT_S)
    return causes[-1]


def _report_recovered(context: Context, record: ServiceRecord, outage: Outage) -> None:
    if outage.is_announced:
        with _best_effort():
            queue_message(context, record.name, "recovered", "is back")
    event = new_event(context, action="recovered", by=_BY, outcome=Outcome.DONE)
    event = event._replace(service=record.name, running=True, downtime_s=round(outage.down_s) or None)
    with _best_effort():
        append_events(context.paths, [event])


@contextmanager
def _best_effort() -> Iterator[None]:
    """A full disk must not keep a service from being healed."""
    try:
        yield
    except (AgentError, OSError) as error:
        print(f"hostctl: this could not be recorded: {error}", file=sys.stderr)
