"""Events as rows of a table."""

import re
from collections.abc import Sequence
from functools import cache

from hostctl.history.events import Event
from hostctl.history.wiki.context import Site
from hostctl.history.wiki.markdown import cell, paragraphs, table, text
from hostctl.history.wiki.timeline import Key

LONGEST_ERROR = 400
LOG_LINE = "  | "
TROUBLE = re.compile("error|fail|fatal|out of memory", re.IGNORECASE)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def took(event: Event) -> str:
    total = duration(event.duration_s) if event.duration_s else ""
    return f"{total}, down {duration(event.downtime_s)}".removeprefix(", ") if event.downtime_s else total


def summary(event: Event) -> list[str]:
    """Why it happened, what changed, and what went wrong."""
    parts = [event.reason] if event.reason else []
    parts += event.changes or ()
    if event.details and "summary" in event.details:
        parts.append(str(event.details["summary"]))
    if event.successor:
        parts.append(f"successor: {event.successor}")
    if event.service is None and event.gpus:
        parts.append(f"GPU {', '.join(event.gpus)}")
    if event.error:
        parts.append(_shortened(event.error))
    return parts


def _shortened(error: str) -> str:
    """An engine's log names the cause somewhere in its middle, so its other lines are the first to go."""
    if len(error) > LONGEST_ERROR:
        lines = error.splitlines()
        kept = [line for line in lines if not line.startswith(LOG_LINE) or TROUBLE.search(line)]
        if any(line.startswith(LOG_LINE) for line in kept):
            error = "\n".join(kept).replace("Its last lines:", "From its log:")
    half = LONGEST_ERROR // 2
    return error if len(error) <= LONGEST_ERROR else f"{error[:half]} … {error[-half:]}"


def what(event: Event) -> str:
    return f"{event.action} ({event.step})" if event.step and event.step != event.action else event.action


def _cells(event: Event) -> tuple[str, str, str, str, str]:
    action, by = _deed(what(event), event.outcome, event.by)
    return event.when, action, by, "<br>".join(map(text, summary(event))), took(event)


@cache
def _deed(action: str, outcome: str, by: str | None) -> tuple[str, str]:
    return text(action) + ("" if outcome == "done" else f" **{text(outcome.replace('-', ' '))}**"), text(by or "")


def of_service(events: Sequence[Event]) -> str:
    """Every event, newest first."""
    return table(("When (UTC)", "What", "By", "Why, and what changed", "Took"), map(_cells, reversed(events)))


def latest(site: Site, events: Sequence[Event], limit: int, host: str | None = None) -> str:
    """The newest events of one host, or of all."""
    rows = []
    for event in reversed(events[-limit:]):
        when, action, by, details, _ = _cells(event)
        if event.service is None:
            subject = site.host_link(event.host) if host is None else ""
        else:
            subject = site.service_link(Key(event.host, event.service), with_host=host is None)
        rows.append((when, cell(subject), action, by, details))
    older = len(events) - limit
    return paragraphs(
        table(("When (UTC)", "Service", "What", "By", "Why, and what changed"), rows) or "Nothing is recorded yet.",
        f"{older:,} older events are in each service's note, and in `hostctl history`." if older > 0 else None,
    )
