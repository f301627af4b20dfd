"""Why a service that should run is down, as things stand now. It only reads."""

import re
from dataclasses import replace
from typing import NamedTuple

from hostctl.agent.context import Context
from hostctl.agent.messages.events import format_time
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.services.kept_off import why_kept_off
from hostctl.agent.services.logs import LAST_LINES, last_lines
from hostctl.agent.services.obstacles import present_obstacle
from hostctl.agent.state.paths import wanted_unit
from hostctl.agent.state.start_status import StartOutcome, last_start
from hostctl.agent.state.watches import Watch, read_watches
from hostctl.agent.system.files import is_missing
from hostctl.agent.system.systemd import Unit, is_running

_STARTED_AT = "ExecMainStartTimestampMonotonic"
_ENDED_AT = "ExecMainExitTimestampMonotonic"
# An engine may print a flag's help, or a backtrace, after its error.
_LINES_SEARCHED = 60
_ERROR = re.compile(r"error|fail|fatal|abort|panic|out of memory|cannot|could not|couldn't|no such|not found", re.I)
# These only say that there was an error, which an earlier line has named.
_EPILOGUE = re.compile(r"exiting due to|see root cause above", re.I)


class Explanation(NamedTuple):
    actual: Actual
    remarks: list[str]
    in_outage: bool


def explain_outage(context: Context, record: ServiceRecord, unit: Unit) -> Explanation | None:
    """Say what has become of an enabled service that is not up, or return None if the monitor has no part in it."""
    if not context.paths.monitor_link.is_symlink() or why_kept_off(context, record, running=is_running(unit)):
        return None
    watch = read_watches(context.paths).get(record.name)
    start = last_start(context.paths, record.name)
    if is_running(unit):
        outage = watch.outage if watch else None
        has_failed = outage is not None and outage.down_at is not None and not outage.is_by_hand
        if not has_failed and unit.get("NRestarts", "0") == "0":
            return None
        remarks = ["it has been down, and is starting again"]
        if start and start.outcome is not StartOutcome.PROVED:
            remarks.append(start.message)
        return Explanation(Actual.STARTING, remarks, in_outage=True)

    name = wanted_unit(record.name)
    marker = context.systemd.show([name], ["LoadState", "ActiveState", "Job"])[name]
    if marker["LoadState"] == "not-found":
        return None
    if not is_running(marker):
        remark = "it was stopped on purpose, as by `systemctl stop`, so its host leaves it. `hostctl deploy` starts it"
        return Explanation(Actual.STOPPED, [remark], in_outage=False)
    if watch and watch.unmounts:
        remarks = [unmount_failure(context, watch.unmounts).message, "its host starts it once the disk is back"]
        return Explanation(Actual.STOPPED, remarks, in_outage=False)
    has_failed = unit["ActiveState"] == "failed" or (start is not None and start.outcome is StartOutcome.FAILED)
    remarks = [why_down(context, record).message, _describe_next_retry(context, record, watch)]
    return Explanation(Actual.FAILED if has_failed else Actual.STOPPED, remarks, in_outage=False)


def explain_hang(context: Context, record: ServiceRecord) -> list[str]:
    """Say when a service is restarted, if it has hung again and the monitor is waiting."""
    watch = read_watches(context.paths).get(record.name)
    if watch is None or watch.retry_at is None:
        return []
    return [_describe_next_retry(context, record, watch)]


def why_down(context: Context, record: ServiceRecord) -> Failure:
    """Return what keeps the service from starting now, or else how and when it last ended."""
    if obstacle := present_obstacle(context, record):
        return obstacle
    see_logs = f"See `hostctl logs {record.name}`"
    start = last_start(context.paths, record.name)
    if start and start.failure:
        when = f" at {_time_of_day(context, start.at)}" if start.at else ""
        if start.began is None:
            return Failure(f"it could not start{when}, for a cause that has gone since", start.failure.code)
        # An engine that exits at once may not have written out its own error.
        missing = [path for path in record.files if is_missing(path)]
        if missing and start.failure.code is FailureCode.EXITED:
            return Failure(f"it failed{when}: {missing[0]} does not exist", FailureCode.EXITED)
        failure = replace(start.failure, summary=f"it failed{when}: {start.failure.summary}")
        return _with_last_words(context, record, replace(failure, hint=failure.hint or see_logs), start.began)
    if start and start.outcome is StartOutcome.WAITING:
        return Failure(f"it is starting again, and is {start.message}", hint=see_logs)

    properties = ["ActiveState", "Result", "ExecCondition", _STARTED_AT, _ENDED_AT]
    unit = context.systemd.show([record.unit], properties)[record.unit]
    if "status=255" in unit.get("ExecCondition", ""):
        return Failure("its guard is broken", FailureCode.SYSTEMD, hint=f"{see_logs}, and run `hostctl deploy`")
    if unit["ActiveState"] in ("active", "activating"):
        return Failure("it is starting again, and does not answer yet", hint=see_logs)
    if ended_at := int(unit.get(_ENDED_AT, 0)) / 1e6:
        summary = f"it ended at {_time_of_day(context, ended_at)} (systemd says: {unit['Result']})"
        failure = Failure(summary, FailureCode.EXITED, hint=see_logs)
        return _with_last_words(context, record, failure, int(unit[_STARTED_AT]) / 1e6)
    if unit["Result"] != "success":
        return Failure(f"systemd says: {unit['Result']}", FailureCode.SYSTEMD, hint=see_logs)
    return Failure("systemd did not start it, as when a unit that it needs fails", FailureCode.SYSTEMD, hint=see_logs)


def unmount_failure(context: Context, mounts: tuple[str, ...]) -> Failure:
    """Say that the service was stopped along with these mount units."""
    folders = [mount.get("Where") or name for name, mount in context.systemd.show(mounts, ["Where"]).items()]
    return Failure(f"systemd stopped it to unmount {', '.join(folders)}", FailureCode.NOT_MOUNTED)


def _describe_next_retry(context: Context, record: ServiceRecord, watch: Watch | None) -> str:
    when = "shortly"
    if watch and watch.retry_at and watch.retry_at > context.clock.monotonic():
        when = f"in {watch.retry_at - context.clock.monotonic():.0f} s"
    return f"its host will try again {when}. To try now, run `hostctl restart {record.name}`"


def engine_error(lines: tuple[str, ...]) -> str | None:
    """Return the last of an engine's lines that names an error, or else its very last."""
    errors = [line for line in lines if _ERROR.search(line) and not _EPILOGUE.search(line)]
    return next(reversed(errors or lines), None)


def _with_last_words(context: Context, record: ServiceRecord, failure: Failure, began: float) -> Failure:
    lines = tuple(last_lines(context, record.name, _as_clock_time(context, began), _LINES_SEARCHED))
    if error := engine_error(lines):
        summary = f"{failure.summary.rstrip('.')}. It printed: {error.strip()}"
        return replace(failure, summary=summary, log_tail=lines[-LAST_LINES:])
    return failure


def _as_clock_time(context: Context, since_boot: float) -> float:
    return context.clock.time() - (context.clock.monotonic() - since_boot)


def _time_of_day(context: Context, since_boot: float) -> str:
    return format_time(_as_clock_time(context, since_boot))
