"""Events as rows of a table."""

import re
from collections.abc import Sequence
from functools import cache

from hostctl.agent.messages.events import Event
from hostctl.history.events import LOG_PREFIX, first_failure
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.markdown import cell, paragraphs, table, text
from hostctl.history.wiki.timeline import ServiceKey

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


def all_events(events: Sequence[Event]) -> str:
    """Return a table of one service's events, newest first."""
    return table(("When (UTC)", "What", "By", "Why, and what changed", "Took"), map(_cells, reversed(events)))


def latest(context: WikiContext, events: Sequence[Event], limit: int, host: str | None = None) -> str:
    """Return a table of the newest events of one host, or of all."""
    rows = []
    for event in reversed(events[-limit:]):
        when, action, by, details, _ = _cells(event)
        if event.service is not None:
            subject = context.service_link(ServiceKey(event.host, event.service), with_host=host is None)
        elif host is None:
            subject = context.host_link(event.host)
        else:
            subject = ""
        rows.append((when, cell(subject), action, by, details))
    older = len(events) - limit
    return paragraphs(
        table(("When (UTC)", "Service", "What", "By", "Why, and what changed"), rows) or "Nothing is recorded yet.",
        f"{older:,} older events are in each service's note, and in `hostctl history`." if older > 0 else None,
    )
