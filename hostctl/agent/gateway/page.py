"""The fleet's page. It is built as a tree of elements, so no name or log line can become markup."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from hostctl.agent.gateway.views import HostView, ModelState, ModelView
from hostctl.agent.messages.snapshot import GpuFigures, HolderFigures

_STYLE = Path(__file__).with_name("page.css").read_text()
_SCRIPT = Path(__file__).with_name("page.js").read_text()
_MOST_EVENTS = 10
_HOLDER_COLOURS = 5


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


PAGE_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_allow(_STYLE)}; script-src {_allow(_SCRIPT)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'"
    ),
}


def render_page(views: Sequence[HostView]) -> bytes:
    html = Element("html", lang="en")
    head = SubElement(html, "head")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    # A browser would otherwise ask for an icon, which would count as a request for no model.
    SubElement(head, "link", rel="icon", href="data:,")
    SubElement(SubElement(head, "noscript"), "meta", {"http-equiv": "refresh", "content": "10"})
    _add(head, "title", "hostctl")
    _add(head, "style", _STYLE)
    body = SubElement(html, "body")
    SubElement(body, "p", id="offline", role="alert")
    main = SubElement(body, "main")
    header = SubElement(main, "header")
    _add(header, "h1", "hostctl")
    _add(header, "p", _sum_up(views), "quiet")
    hosts = _add(main, "div", css="hosts")
    for view in views:
        _add_host(hosts, view)
    _add_events(main, views)
    _add(body, "script", _SCRIPT)
    return f"<!doctype html>\n{tostring(html, encoding='unicode', method='html')}".encode(errors="replace")


def _add(parent: Element, tag: str, text: str = "", css: str = "") -> Element:
    element = SubElement(parent, tag, {"class": css} if css else {})
    element.text = text
    return element


def _sum_up(views: Sequence[HostView]) -> str:
    states = [model.state for view in views for model in view.models]
    parts = [f"{states.count(state)} {state}" for state in ModelState if state in states]
    parts += [f"{view.host} is unreachable" for view in views if view.unreachable]
    return " · ".join(parts) or "No service is enabled"


def _add_host(parent: Element, view: HostView) -> None:
    section = _add(parent, "section", css="stale" if view.is_stale or view.unreachable else "")
    _add(section, "h2", view.host)
    if view.unreachable:
        _add(section, "p", f"Unreachable: {view.unreachable}.", "problem")
        if view.age_s is not None:
            _add(section, "p", f"These figures are {_describe_age(view.age_s)} old.", "warning")
    elif view.is_stale:
        age = "No figures yet" if view.age_s is None else f"These figures are {_describe_age(view.age_s)} old"
        _add(section, "p", f"{age}. If no new ones come within a minute, see `hostctl status`.", "warning")
    if view.snapshot:
        for problem in view.snapshot.problems:
            _add(section, "p", problem, "problem")
        for gpu in view.snapshot.gpus:
            _add_gpu(section, gpu)
    for model in view.models:
        _add_model(section, view.host, model)


def _add_gpu(parent: Element, gpu: GpuFigures) -> None:
    box = _add(parent, "div", css="gpu")
    title = _add(box, "div", css="row")
    _add(title, "h3", gpu.name)
    _add(title, "span", gpu.model or "", "quiet grow")
    if gpu.total_mib and gpu.used_mib is not None:
        _add(title, "span", f"{gpu.used_mib / 1024:.1f} of {gpu.total_mib / 1024:.1f} GiB")
        _add_bar(box, gpu.holders, gpu.used_mib, gpu.total_mib)
    legend = _add(box, "ul", css="legend")
    for index, holder in enumerate(gpu.holders):
        name = holder.unit or ", ".join(holder.programs) or "other processes"
        size = "size unknown" if holder.memory_mib is None else _describe_size(holder.memory_mib)
        _add(legend, "li", f"{name} {size}", _colour(index))
    readings = ((gpu.busy_percent, "% busy"), (gpu.temperature_c, " °C"), (gpu.power_w, " W"))
    _add(box, "p", " · ".join(f"{value}{unit}" for value, unit in readings if value is not None), "quiet")
    if gpu.hold:
        _add(box, "p", gpu.hold, "warning")
    if gpu.problem:
        _add(box, "p", gpu.problem, "problem")


def _add_bar(parent: Element, holders: Sequence[HolderFigures], used_mib: int, total_mib: int) -> None:
    """What is in use and has no holder shows in grey."""
    bar = SubElement(parent, "svg", {"viewBox": f"0 0 {total_mib} 1", "preserveAspectRatio": "none"})
    bar.set("aria-hidden", "true")
    SubElement(bar, "rect", width=str(used_mib), height="1")
    left = 0
    for index, holder in enumerate(holders):
        width = holder.memory_mib or 0
        SubElement(bar, "rect", {"class": _colour(index)}, x=str(left), width=str(width), height="1")
        left += width


def _add_model(parent: Element, host: str, model: ModelView) -> None:
    box = _add(parent, "div", css="model")
    row = _add(box, "div", css="row")
    names = _add(row, "span", css="grow")
    for name in (model.name, *model.aliases):
        _add(names, "code", name).set("title", "Click to copy")
    _add(row, "span", model.state.value, f"state {model.state}")
    details = [model.model] if model.model else []
    if model.tokens_per_second:
        details.append(f"{model.tokens_per_second:.1f} tokens/s")
    row = _add(box, "div", css="row")
    _add(row, "span", " · ".join(details), "quiet grow")
    if model.is_routed:
        link = _add(row, "a", "load and open" if model.state is ModelState.IDLE else "open")
        link.set("href", f"upstream/{quote(host, safe='')}/{quote(model.name, safe='')}/")
    for remark in model.remarks:
        _add(box, "p", remark, "problem" if model.state is ModelState.DOWN else "quiet")


def _add_events(parent: Element, views: Sequence[HostView]) -> None:
    events = [(view.host, event) for view in views if view.snapshot for event in view.snapshot.events]
    if not events:
        return
    events.sort(key=lambda pair: pair[1].time, reverse=True)
    section = _add(parent, "section", css="events")
    _add(section, "h2", "Last events")
    for host, event in events[:_MOST_EVENTS]:
        line = _add(section, "p")
        _add(line, "time", f"{event.time[:10]} {event.time[11:16]} UTC", "quiet").set("datetime", event.time)
        _add(line, "b", host)
        _add(line, "span", event.text)


def _colour(index: int) -> str:
    return f"holder{index % _HOLDER_COLOURS}"


def _describe_size(mib: int) -> str:
    return f"{mib} MiB" if mib < 1024 else f"{mib / 1024:.1f} GiB"


def _describe_age(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.0f} h"
