"""The monitor's first duty: look at every enabled service, start what is down, and restart what has hung."""

import sys
import threading
from collections.abc import Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.failure import FailureCode
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.monitor.backoff import LastTry, retry_delay
from hostctl.agent.monitor.examine import UNIT_PROPERTIES, Diagnosis, examine
from hostctl.agent.monitor.outages import Condition, follow_outage, is_announced, is_recorded
from hostctl.agent.state.paths import wanted_unit
from hostctl.agent.state.start_status import StartOutcome, last_start
from hostctl.agent.state.store import read_committed
from hostctl.agent.state.watches import Outage, Watch, read_watches, write_watches
from hostctl.agent.system.systemd import is_running

# The modules that act and report are imported only when they are needed, which on a healthy host is never.


def heal_services(context: Context) -> None:
    paths = context.paths
    records = [record for record in read_committed(paths).services.values() if record.enabled]
    if paths.watches.exists():
        before = read_watches(paths)
    else:
        from hostctl.agent.monitor.news import report_boot

        before = report_boot(context)

    diagnoses = _examine_all(context, records, before)
    after = {}
    for record in records:
        watch = before.get(record.name, Watch())
        after[record.name] = watch
        if record.name in diagnoses:
            after[record.name] = _treat(context, record, watch, diagnoses[record.name])
    write_watches(paths, after)
    if _what_was_said(before) != _what_was_said(after):
        from hostctl.agent.monitor.news import keep_outages

        keep_outages(paths, after)


def _examine_all(context: Context, records: Sequence[ServiceRecord], watches: dict[str, Watch]) -> dict[str, Diagnosis]:
    """Examine all at once, so that one which hangs keeps no other waiting. One that cannot be read is left out."""
    names = [name for record in records for name in (record.unit, wanted_unit(record.name))]
    units = context.systemd.show(names, UNIT_PROPERTIES)
    diagnoses = {}

    def examine_one(record: ServiceRecord) -> None:
        unit = units[record.unit]
        marker = units[wanted_unit(record.name)]
        try:
            if unit["ActiveState"] == "active" and not unit["Job"] and not is_running(marker):
                # It was started before systemd had read the link that brings its marker along.
                context.systemd.systemctl("start", "--no-block", "--", wanted_unit(record.name), check=False)
            diagnoses[record.name] = examine(context, record, unit, marker, watches.get(record.name, Watch()))
        except AgentError as error:
            print(f"hostctl: {record.name} could not be checked: {error}", file=sys.stderr)

    threads = [threading.Thread(target=examine_one, args=[record]) for record in records]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return diagnoses


def _treat(context: Context, record: ServiceRecord, watch: Watch, diagnosis: Diagnosis) -> Watch:
    """Report what is new, start or restart the service if that is due, and return what to remember."""
    now = context.clock.monotonic()
    outage = follow_outage(watch.outage, diagnosis.condition, now)
    if (is_recorded(outage), is_announced(outage)) != (is_recorded(watch.outage), is_announced(watch.outage)):
        from hostctl.agent.monitor.news import report_outage

        report_outage(context, record, diagnosis, before=watch.outage, after=outage)
    if outage is None or outage.has_ended or diagnosis.condition is Condition.STOPPED:
        return Watch(outage=outage, vitals=diagnosis.vitals)

    retry_at = _retry_time(context, record, watch, diagnosis, outage)
    watch = replace(watch, outage=outage, vitals=diagnosis.vitals, retry_at=retry_at, unmounts=diagnosis.unmounts)
    if retry_at is None or context.clock.monotonic() < retry_at:
        return watch

    from hostctl.agent.monitor.revival import revive

    costly_retries = watch.costly_retries
    if _last_try(context, record, diagnosis, outage).is_costly:
        costly_retries += 1
    if not revive(context, record.name, restart=diagnosis.condition is Condition.HUNG):
        return watch
    print(f"hostctl: starting {record.name} again: {diagnosis.hang or 'it is down'}")
    return replace(watch, retries=watch.retries + 1, costly_retries=costly_retries, retry_at=None, unmounts=())


def _retry_time(
    context: Context, record: ServiceRecord, watch: Watch, diagnosis: Diagnosis, outage: Outage
) -> float | None:
    """Return when to start or restart the service, or None if it needs neither or cannot have it yet."""
    now = context.clock.monotonic()
    if diagnosis.condition is Condition.UNMOUNTED:
        from hostctl.agent.monitor.unmounts import are_back

        return now if are_back(context, diagnosis.unmounts) else None
    if diagnosis.condition not in (Condition.DOWN, Condition.HUNG):
        return None
    # A rank that has lost another must be there to meet it, and so follows that one's pace.
    if diagnosis.condition is Condition.HUNG and (watch.retries == 0 or diagnosis.has_lost_peer):
        return now
    if watch.retry_at is not None:
        return watch.retry_at
    last = _last_try(context, record, diagnosis, outage)
    return now + retry_delay(last, now - outage.began, retries=watch.retries, costly_retries=watch.costly_retries)


def _last_try(context: Context, record: ServiceRecord, diagnosis: Diagnosis, outage: Outage) -> LastTry:
    start = last_start(context.paths, record.name)
    if start and start.outcome is StartOutcome.PROVED and start.at < outage.began:
        # Nothing has been loaded in this outage, so the length of a load is no reason to wait.
        start = None
    code = start.failure.code if start and start.failure else None
    never_ran = start is not None and start.failure is not None and start.began is None
    return LastTry(
        load_s=diagnosis.failed_load_s or (start.load_s if start else 0),
        is_waiting=never_ran or (start is None and record.is_own) or record.pipeline is not None,
        endangered_memory=code is FailureCode.OUT_OF_MEMORY,
    )


def _what_was_said(watches: dict[str, Watch]) -> dict[str, bool]:
    return {name: is_announced(watch.outage) for name, watch in watches.items() if is_recorded(watch.outage)}
