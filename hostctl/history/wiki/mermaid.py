"""The two charts: the fleet as it is wanted, and who held which GPU when."""

import re
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import pairwise

from hostctl.history.wiki.context import WikiContext
from hostctl.history.wiki.markdown import fence, one_line
from hostctl.history.wiki.timeline import GpuSpan, ServiceKey

# Mermaid refuses a chart of over 50,000 characters or 500 edges, and nobody could read one.
MOST_SERVICES = 120
MOST_BARS = 120
MOST_NOTES = 30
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


def picture(context: WikiContext) -> str:
    """Return a flowchart of the hosts, their GPUs, and the services that run or should."""
    shown = [key for key in context.services if context.history(key).running or context.wanted(key) == "enabled"]
    ids = {key: f"s{number}" for number, key in enumerate(shown[:MOST_SERVICES])}
    lines = ["flowchart LR"]
    for number, host in enumerate(context.fleet.hosts.values()):
        gpus = {name: f"h{number}g{place}" for place, name in enumerate(host.gpus)}
        lines.append(f'  subgraph h{number}["{label(host.name)}"]')
        lines += [f'    {node}[("{label(name)}")]' for name, node in gpus.items()]
        for key, node in ids.items():
            if key.host == host.name:
                lines += _service_lines(context, key, node, gpus)
        lines.append("  end")
    lines += _pipelines(context, ids)
    return fence("\n".join([*lines, "  classDef unproved stroke-dasharray: 4 4"]), "mermaid")


def _service_lines(context: WikiContext, key: ServiceKey, node: str, gpu_nodes: dict[str, str]) -> list[str]:
    history = context.history(key)
    shape = f'    {node}(["{label(key.name)}"])'
    if context.is_available(key):
        return [shape, *(f"    {node} --- {gpu_nodes[gpu]}" for gpu in history.gpus if gpu in gpu_nodes)]
    edges = [f"    {node} -.- {gpu_nodes[gpu]}" for gpu in context.gpus(key) if gpu in gpu_nodes]
    return [f"{shape}:::unproved", *edges]


def _pipelines(context: WikiContext, ids: dict[ServiceKey, str]) -> list[str]:
    lines = []
    for head in context.fleet.services():
        if head.pipeline and head.pipeline.rank == 0:
            members = [ServiceKey(member.host, member.name) for member in context.fleet.members(head)]
            nodes = [ids[key] for key in members if key in ids]
            lines += [f'  {a} ==>|"pipeline {label(head.pipeline.name)}"| {b}' for a, b in pairwise(nodes)]
    return lines


def gantt(context: WikiContext) -> str:
    """Return a chart with one row for each GPU, or nothing if there is nothing to draw."""
    timeline = context.timeline
    ended = timeline.ended_spans[-MOST_BARS:]
    spans = ended + timeline.open_spans()[:MOST_BARS]
    cut_at = ""
    if len(timeline.ended_spans) > MOST_BARS:
        cut_at = min(span.start for span in ended)
    notes = _note_marks(context, cut_at)
    starts = [span.start for span in spans + notes]
    if not starts:
        return ""
    first = _moment(max(cut_at, min(starts)))
    last = _moment(max(timeline.events[-1].time, *starts))
    # An open bar runs a little past the last event, since the time of writing would change at every run.
    margin = max((last - first) / 10, timedelta(minutes=1))
    edge = last + min(margin, datetime.max - last)

    rows: dict[tuple[str, str], list[tuple[datetime, str]]] = defaultdict(list)
    for span in spans:
        start = max(first, _moment(span.start))
        rows[span.host, span.gpu].append((start, _bar(span, start, edge)))
    for note in notes:
        start = _moment(note.start)
        line = f"{task(f'note on {note.service}')} :milestone, {start:{GANTT_TIME}}, 0s"
        rows[note.host, note.gpu].append((start, line))

    axis = "%Y-%m-%d" if edge - first > timedelta(days=10) else "%d %b %H:%M"
    lines = ["gantt", "  dateFormat YYYY-MM-DD HH:mm:ss", f"  axisFormat {axis}", "  todayMarker off"]
    for (host, gpu), bars in sorted(rows.items()):
        lines += [f"  section {label(f'{host} {gpu}')}", *(f"    {line}" for _, line in sorted(bars))]
    return fence("\n".join(lines), "mermaid")


def _note_marks(context: WikiContext, since: str) -> list[GpuSpan]:
    """Return the last notes on services, as one span of no length for each of the service's GPUs."""
    notes = [event for event in context.timeline.events if event.action == "note" and event.service]
    marks = []
    for note in notes[-MOST_NOTES:]:
        if note.service and note.time >= since:
            gpus = context.gpus(ServiceKey(note.host, note.service))
            marks += [GpuSpan(note.host, gpu, note.service, note.time, note.time) for gpu in gpus]
    return marks


def _bar(span: GpuSpan, start: datetime, edge: datetime) -> str:
    if span.end:
        tags = "done"
        # After a jump of the host's clock, a stop can bear an earlier time than its start.
        end = max(start, _moment(span.end))
    else:
        tags = "active"
        end = edge
    if span.service is None:
        tags = f"crit, {tags}"
    return f"{task(span.service or 'kept free')} :{tags}, {start:{GANTT_TIME}}, {end:{GANTT_TIME}}"


def _moment(time: str) -> datetime:
    return datetime.fromisoformat(time.removesuffix("Z"))
