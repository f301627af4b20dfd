"""The two charts: the fleet as it is wanted, and who held which GPU when."""

import re
from datetime import datetime, timedelta
from itertools import pairwise

from hostctl.history.wiki.context import Site
from hostctl.history.wiki.markdown import fence, one_line
from hostctl.history.wiki.timeline import Key

# Mermaid refuses a chart of over 50,000 characters or 500 edges, and nobody could read one.
MOST_SERVICES = 120
MOST_BARS = 120
GANTT_TIME = "%Y-%m-%d %H:%M:%S"

_NOT_PLAIN = re.compile(r"[^A-Za-z0-9 ,./()+-]")
_GANTT_KEYWORD = re.compile(
    r"^(?=\d{4}-|acc|axis|call|click|date|excl|gantt|href|incl|section|tick|title|today|top|week)\w", re.IGNORECASE
)


def _entity(found: re.Match[str]) -> str:
    return f"#{ord(found[0])};"


def label(value: str) -> str:
    return _NOT_PLAIN.sub(_entity, one_line(value)[:60].strip()) or "-"


def task(value: str) -> str:
    return _GANTT_KEYWORD.sub(_entity, label(value))


def picture(site: Site) -> str:
    shown = [key for key in site.services if site.story.life(key).running or site.wanted(key) == "enabled"]
    ids = {key: f"s{number}" for number, key in enumerate(shown[:MOST_SERVICES])}
    lines = ["flowchart LR"]
    for number, host in enumerate(site.fleet.hosts.values()):
        gpus = {name: f"h{number}g{place}" for place, name in enumerate(host.gpus)}
        lines.append(f'  subgraph h{number}["{label(host.name)}"]')
        lines += [f'    {node}[("{label(name)}")]' for name, node in gpus.items()]
        for key in (key for key in ids if key.host == host.name):
            life = site.story.life(key)
            lines.append(f'    {ids[key]}(["{label(key.name)}"]){"" if life.running else ":::unproved"}')
            used = life.gpus if life.running else site.gpus(key)
            lines += [f"    {ids[key]} {'---' if life.running else '-.-'} {gpus[gpu]}" for gpu in used if gpu in gpus]
        lines.append("  end")
    lines += _pipelines(site, ids)
    return fence("\n".join([*lines, "  classDef unproved stroke-dasharray: 4 4"]), "mermaid")


def _pipelines(site: Site, ids: dict[Key, str]) -> list[str]:
    lines = []
    for head in site.fleet.services():
        if head.pipeline and head.pipeline.rank == 0:
            nodes = [ids[key] for s in site.fleet.members(head) if (key := Key(s.host, s.name)) in ids]
            lines += [f'  {a} ==>|"pipeline {label(head.pipeline.name)}"| {b}' for a, b in pairwise(nodes)]
    return lines


def gantt(site: Site) -> str:
    """One row a GPU. An open bar runs a little past the last event: the time of writing would change at every run."""
    story = site.story
    spans = story.closed[-MOST_BARS:] + story.open_spans()[:MOST_BARS]
    notes = [event for event in story.events if event.action == "note" and event.service][-MOST_BARS // 4 :]
    since = min(span.start for span in story.closed[-MOST_BARS:]) if len(story.closed) > MOST_BARS else ""
    marks = [(e, gpu) for e in notes if e.time >= since for gpu in site.gpus(Key(e.host, e.service or ""))]
    if not spans and not marks:
        return ""
    first = _moment(max(since, min([span.start for span in spans] + [event.time for event, _ in marks])))
    last = _moment(story.events[-1].time)
    edge = last + min(max((last - first) / 10, timedelta(minutes=1)), datetime.max - last)

    rows: dict[tuple[str, str], list[tuple[datetime, str]]] = {}
    for span in spans:
        start, end = max(first, _moment(span.start)), _moment(span.end) if span.end else edge
        tags = "crit, " * (span.service is None) + ("done" if span.end else "active")
        line = f"{task(span.service or 'kept free')} :{tags}, {start:{GANTT_TIME}}, {end:{GANTT_TIME}}"
        rows.setdefault((span.host, span.gpu), []).append((start, line))
    for event, gpu in marks:
        line = f"{task(f'note on {event.service}')} :milestone, {_moment(event.time):{GANTT_TIME}}, 0s"
        rows.setdefault((event.host, gpu), []).append((_moment(event.time), line))

    axis = "%Y-%m-%d" if edge - first > timedelta(days=10) else "%d %b %H:%M"
    lines = ["gantt", "  dateFormat YYYY-MM-DD HH:mm:ss", f"  axisFormat {axis}", "  todayMarker off"]
    for (host, gpu), bars in sorted(rows.items()):
        lines += [f"  section {label(f'{host} {gpu}')}", *(f"    {line}" for _, line in sorted(bars))]
    return fence("\n".join(lines), "mermaid")


def _moment(time: str) -> datetime:
    return datetime.fromisoformat(time.removesuffix("Z"))
