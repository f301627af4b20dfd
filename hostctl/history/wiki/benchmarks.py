"""The results of `hostctl bench`, for the pages."""

from collections.abc import Sequence

from hostctl.agent.messages.events import Event
from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import BenchDetails, BenchResult, recorded_runs
from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.markdown import cell, facts, fence, paragraphs, section, table, text
from hostctl.history.wiki.timeline import ServiceKey

EARLIER_RUNS = 10
HEADS = ("When (UTC)", "Decode, tokens/s", "Prefill, tokens/s", "Sanity", "Build", "Driver")


def service_section(context: WikiContext, key: ServiceKey, level: int) -> str:
    """Return a service's last run in full, its last comparison, and its earlier runs."""
    history = context.history(key)
    runs = recorded_runs(history.events, limit=1 + EARLIER_RUNS)
    if not runs:
        return ""
    event, last_run = runs[0]
    last = last_run.result
    intro = f"Measured at {event.when} UTC"
    intro += f", as the median of {last.settings.repeats} repeats." if last.settings.repeats > 1 else ", once."
    if history.started and last.revision and history.started.revision != last.revision:
        intro += " **Its command has changed since.**"
    earlier = [details.result for _, details in runs[1:]]
    rows = [(*_row(result), "<br>".join(map(text, tables.command_diff(result, last)))) for result in earlier]
    return paragraphs(
        intro,
        facts((name, text(value)) for name, value in tables.conditions(last)),
        _table(tables.speed(last)),
        *map(text, tables.remarks(last)),
        _table(tables.sanity(last)),
        "> [!info]- The command that was measured\n> " + fence("\n".join(last.command), "text").replace("\n", "\n> "),
        section(level + 1, "Side by side", _last_comparison(context, runs)),
        section(level + 1, "Earlier runs", table((*HEADS, "With (+) and without (-)"), rows)),
    )


def _last_comparison(context: WikiContext, runs: Sequence[tuple[Event, BenchDetails]]) -> str:
    for _, details in runs:
        if details.against is None:
            continue
        ours = details.result
        theirs = details.against
        link = context.service_links([ServiceKey(theirs.host, theirs.service)], ours.host)
        diff = tables.command_diff(ours, theirs)
        return paragraphs(
            f"Its run of {_when(ours)}, against that of {link} of {_when(theirs)}.",
            _table(tables.side_by_side(ours, theirs)),
            fence("\n".join(diff), "diff") if diff else None,
        )
    return ""


def fleet_table(context: WikiContext) -> str:
    """Return the last run of each service that has one."""
    rows = []
    for key in context.services:
        for _, details in recorded_runs(context.history(key).events, limit=1):
            rows.append((cell(context.service_link(key, with_host=True)), *_row(details.result)))
    return table(("Service", *HEADS), rows)


def _row(result: BenchResult) -> list[str]:
    rates = [tables.headline(result, "decode"), tables.headline(result, "prefill")]
    cells = [*rates, tables.score(result), result.build or "", result.driver or ""]
    return [_when(result), *map(text, cells)]


def _when(result: BenchResult) -> str:
    return text(result.time[:16].replace("T", " "))


def _table(source: tables.TextTable) -> str:
    return table([text(head) for head in source.heads], ([text(word) for word in row] for row in source.rows))
