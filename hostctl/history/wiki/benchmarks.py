"""The results of `hostctl bench`, for the pages."""

from collections.abc import Iterator, Sequence
from itertools import islice

from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import Result, load
from hostctl.history.events import Event
from hostctl.history.wiki.context import Site
from hostctl.history.wiki.markdown import cell, facts, fence, paragraphs, section, table, text
from hostctl.history.wiki.timeline import Key

EARLIER_RUNS = 10
HEADS = ("When (UTC)", "Decode, tokens/s", "Prefill, tokens/s", "Sanity", "Build", "Driver")


def results(events: Sequence[Event], limit: int) -> list[Result]:
    """Newest first."""
    return [result for _, result in islice(_recorded(events), limit)]


def _recorded(events: Sequence[Event]) -> Iterator[tuple[Event, Result]]:
    for event in reversed(events):
        measured = event.details if event.action == "bench" and event.outcome == "done" else None
        if measured and (result := load(measured.get("result"))):
            yield event, result


def of_service(site: Site, key: Key, level: int) -> str:
    life = site.story.life(key)
    runs = list(islice(_recorded(life.events), 1 + EARLIER_RUNS))
    if not runs:
        return ""
    (event, last), *earlier = runs
    intro = f"Measured at {event.when} UTC"
    intro += f", as the median of {last.settings.repeats} repeats." if last.settings.repeats > 1 else ", once."
    if life.started and last.revision and life.started.revision != last.revision:
        intro += " **Its command has changed since.**"
    rows = [(*_row(result), "<br>".join(map(text, tables.flags_apart(result, last)))) for _, result in earlier]
    return paragraphs(
        intro,
        facts((name, text(value)) for name, value in tables.conditions(last)),
        _table(tables.speed(last)),
        *map(text, tables.remarks(last)),
        _table(tables.sanity(last)),
        "> [!info]- The command that was measured\n> " + fence("\n".join(last.command), "text").replace("\n", "\n> "),
        section(level + 1, "Side by side", _last_comparison(site, runs)),
        section(level + 1, "Earlier runs", table((*HEADS, "With (+) and without (-)"), rows)),
    )


def _last_comparison(site: Site, runs: list[tuple[Event, Result]]) -> str:
    for event, result in runs:
        if other := load((event.details or {}).get("against")):
            link = site.service_links([Key(other.host, other.service)], result.host)
            apart = tables.flags_apart(result, other)
            return paragraphs(
                f"Its run of {_when(result)}, against that of {link} of {_when(other)}.",
                _table(tables.side_by_side(result, other)),
                fence("\n".join(apart), "diff") if apart else None,
            )
    return ""


def of_fleet(site: Site) -> str:
    """The last run of each service that has one."""
    last = [(key, result) for key in site.services for result in results(site.story.life(key).events, 1)]
    rows = [(cell(site.service_link(key, with_host=True)), *_row(result)) for key, result in last]
    return table(("Service", *HEADS), rows)


def _row(result: Result) -> tuple[str, ...]:
    rates = (tables.headline(result, "decode"), tables.headline(result, "prefill"))
    return _when(result), *map(text, (*rates, tables.score(result), result.build or "", result.driver or ""))


def _when(result: Result) -> str:
    return text(result.time[:16].replace("T", " "))


def _table(source: tables.Table) -> str:
    return table([text(head) for head in source.heads], ([text(word) for word in row] for row in source.rows))
