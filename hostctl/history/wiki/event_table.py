"""Events as rows of a table."""

import re
from collections.abc import Callable, Sequence
from functools import cache

from hostctl.agent.messages.events import Event
from hostctl.history.events import LOG_PREFIX, first_failure
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.markdown import cell, code, folded, paragraphs, table, text
from hostctl.history.wiki.timeline import ServiceKey, Timeline

SERVICE_EVENTS = 50
MINOR_EVENTS = 10
LONGEST_ERROR = 400
TROUBLE = re.compile("error|fail|fatal|out of memory", re.IGNORECASE)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


@cache
def took(total_s: float | None, downtime_s: float | None) -> str:
    parts = []
    if total_s:
        parts.append(duration(total_s))
    if downtime_s:
        parts.append(f"down {duration(downtime_s)}")
    return ", ".join(parts)


def summary(event: Event) -> list[str]:
    """Return why it happened, what changed, and what went wrong."""
    parts = [event.reason] if event.reason else []
    parts += event.changes or ()
    if event.details and "summary" in event.details:
        parts.append(str(event.details["summary"]))
    if event.requests_cut:
        parts.append("cut 1 request" if event.requests_cut == 1 else f"cut {event.requests_cut} requests")
    if event.successor:
        parts.append(f"successor: {event.successor}")
    if event.service is None and event.gpus:
        parts.append(f"GPU {', '.join(event.gpus)}")
    if event.error:
        parts.append(_shorten_error(event, event.error))
    elif event.failure:
        parts.append(_shorten_error(event, event.failure.describe()))
    return parts


def _shorten_error(event: Event, error: str) -> str:
    """Fit an error into a cell. An engine's log names the cause in its middle, so the log's other lines go first."""
    if len(error) <= LONGEST_ERROR:
        return error
    if failure := first_failure(event):
        trouble = [LOG_PREFIX + line for line in failure.log_tail if TROUBLE.search(line)]
        if trouble:
            excerpt = "\n".join([f"{failure.headline.rstrip('.')}. From its log:", *trouble])
            error = error.replace(failure.describe(), excerpt)
    if len(error) <= LONGEST_ERROR:
        return error
    half = LONGEST_ERROR // 2
    return f"{error[:half]} … {error[-half:]}"


def what(action: str, step: str | None) -> str:
    return f"{action} ({step})" if step and step != action else action


def _cells(event: Event) -> tuple[str, str, str, str, str]:
    """Return when, what, by whom, why and how long."""
    action, by = _action_and_author(event.action, event.step, event.outcome, event.by)
    details = "<br>".join(map(text, summary(event)))
    return event.when, action, by, details, took(event.duration_s, event.downtime_s)


@cache
def _action_and_author(action: str, step: str | None, outcome: str, by: str | None) -> tuple[str, str]:
    described = text(what(action, step))
    if outcome != "done":
        described += f" **{text(outcome.replace('-', ' '))}**"
    return described, text(by or "")


def service_history(context: WikiContext, key: ServiceKey) -> str:
    """Return the recent events of one service, newest first."""

    def as_table(events: Sequence[Event]) -> str:
        heads = (f"When ({context.fleet.timezone})", "What", "By", "Why, and what changed", "Took")
        return table(heads, map(_cells, events))

    command = f"hostctl history {key.host}/{key.name}"
    return _recent(context, context.history(key).events, SERVICE_EVENTS, as_table, command)


def latest(context: WikiContext, events: Sequence[Event], limit: int, host: str | None = None) -> str:
    """Return the recent events of one host, or of all, newest first."""

    def as_table(events: Sequence[Event]) -> str:
        heads = (f"When ({context.fleet.timezone})", "Service", "What", "By", "Why, and what changed")
        return table(heads, (_row_with_subject(context, event, host) for event in events))

    return _recent(context, events, limit, as_table, f"hostctl history {host}" if host else "hostctl history")


def _row_with_subject(context: WikiContext, event: Event, host: str | None) -> tuple[str, ...]:
    when, action, by, details, _ = _cells(event)
    if event.service is not None:
        subject = context.service_link(ServiceKey(event.host, event.service), with_host=host is None)
    elif host is None:
        subject = context.host_link(event.host)
    else:
        subject = ""
    return when, cell(subject), action, by, details


def _recent(
    context: WikiContext,
    events: Sequence[Event],
    limit: int,
    as_table: Callable[[Sequence[Event]], str],
    command: str,
) -> str:
    """Return the last `limit` events that matter, the minor ones among them folded away, and where the rest are."""
    if not events:
        return "Nothing is recorded yet."
    major: list[Event] = []
    minor: list[Event] = []
    for event in reversed(events):
        if len(major) == limit:
            break
        if not _is_minor(event, context.timeline):
            major.append(event)
        elif len(minor) < MINOR_EVENTS:
            minor.append(event)
    left_out = len(events) - len(major) - len(minor)
    return paragraphs(
        as_table(major),
        folded(f"Refused attempts and updates in place ({len(minor)})", as_table(minor)),
        f"{code(command)} has {left_out:,} more." if left_out else None,
    )


def _is_minor(event: Event, timeline: Timeline) -> bool:
    """Whether it was refused, or only kept a host's files in step, with nothing started or stopped."""
    if event.outcome == "refused":
        return True
    if event.outcome != "done" or event.step != "update":
        return False
    # Where a change starts or stops something, the events of that service tell the story.
    return event.change in timeline.eventful_changes or (event.action == "deploy" and not event.reason)
