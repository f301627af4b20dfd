"""The results of `hostctl bench`, for the pages."""

from collections.abc import Sequence

from hostctl.agent.messages.events import Event
from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import BenchDetails, BenchResult, recorded_runs
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.local_time import local_time
from hostctl.history.wiki.markdown import cell, facts, fence, folded, paragraphs, section, table, text
from hostctl.history.wiki.timeline import ServiceKey

EARLIER_RUNS = 10
HEADS = ("Decode, tokens/s", "Prefill, tokens/s", "Sanity", "Build", "Driver")


def service_section(context: WikiContext, key: ServiceKey, level: int) -> str:
    """Return a service's last run in full, its last comparison, and its earlier runs."""
    history = context.history(key)
    runs = recorded_runs(history.events, limit=1 + EARLIER_RUNS)
    if not runs:
        return ""
    zone = context.fleet.timezone
    event, last_run = runs[0]
    last = last_run.result
    intro = f"Measured at {event.when} {zone}"
    intro += f", as the median of {last.settings.repeats} repeats." if last.settings.repeats > 1 else ", once."
    if history.started and last.revision and history.started.revision != last.revision:
        intro += " **Its command has changed since.**"
    earlier = [details.result for _, details in runs[1:]]
    rows = [(*_row(result, zone), "<br>".join(map(text, tables.command_diff(result, last)))) for result in earlier]
    return paragraphs(
        intro,
        facts((name, text(value)) for name, value in tables.conditions(last)),
        _table(tables.speed(last)),
        *map(text, tables.remarks(last)),
        _table(tables.sanity(last)),
        folded("The command that was measured", fence("\n".join(last.command), "text")),
        section(level + 1, "Side by side", _last_comparison(context, runs)),
        section(level + 1, "Earlier runs", table((f"When ({zone})", *HEADS, "With (+) and without (-)"), rows)),
    )


def _last_comparison(context: WikiContext, runs: Sequence[tuple[Event, BenchDetails]]) -> str:
    zone = context.fleet.timezone
    for _, details in runs:
        if details.against is None:
            continue
        ours = details.result
        theirs = details.against
        link = context.service_links([ServiceKey(theirs.host, theirs.service)], ours.host)
        diff = tables.command_diff(ours, theirs)
        return paragraphs(
            f"Its run of {_when(ours, zone)}, against that of {link} of {_when(theirs, zone)}.",
            _table(tables.side_by_side(ours, theirs)),
            fence("\n".join(diff), "diff") if diff else None,
        )
    return ""


def fleet_table(context: WikiContext) -> str:
    """Return the last run of each service that has one."""
    zone = context.fleet.timezone
    rows = []
    for key in context.services:
        for _, details in recorded_runs(context.history(key).events, limit=1):
            rows.append((cell(context.service_link(key, with_host=True)), *_row(details.result, zone)))
    return table(("Service", f"When ({zone})", *HEADS), rows)


def _row(result: BenchResult, zone: str) -> list[str]:
    rates = [tables.headline(result, "decode"), tables.headline(result, "prefill")]
    cells = [*rates, tables.score(result), result.build or "", result.driver or ""]
    return [_when(result, zone), *map(text, cells)]


def _when(result: BenchResult, zone: str) -> str:
    return text(local_time(result.time, zone)[:16].replace("T", " "))


def _table(source: tables.TextTable) -> str:
    return table([text(head) for head in source.heads], ([text(word) for word in row] for row in source.rows))
