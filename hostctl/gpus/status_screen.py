"""The text of `hostctl status`, laid out for 80 columns. Colour only repeats what the words say."""

import textwrap
from collections.abc import Iterator
from datetime import datetime

from hostctl.agent.protocol import Json
from hostctl.output import plain, styled

_BAR = 20
_COLOURS = {
    **dict.fromkeys(("free", "ready"), "green"),
    **dict.fromkeys(("busy", "starting"), "yellow"),
    **dict.fromkeys(("unknown", "unhealthy", "failed"), "red"),
    "held": "cyan",
}
# Less than this is the driver's own bookkeeping, and not worth a line.
_NOTABLE_MIB = 128
_NOT_WORTH_A_LINE = (("retired", "absent"), ("retired", "unknown"))


def screen(hosts: list[Json], width: int) -> str:
    name_width = max((len(gpu["name"]) for host in hosts for gpu in host["gpus"]), default=0)
    return "\n\n".join("\n".join(_host(host, name_width, width)) for host in hosts)


def size(mib: int | None) -> str:
    if mib is None:
        return "? MiB"
    return f"{mib} MiB" if mib < 1024 else f"{mib / 1024:.1f} GiB"


def held_by(hold: Json) -> str:
    since = datetime.fromisoformat(hold["time"]).astimezone().strftime("%Y-%m-%d %H:%M")
    return f"held by {hold['by']} since {since}" + (f": {hold['reason']}" if hold["reason"] else "")


def _host(host: Json, name_width: int, width: int) -> Iterator[str]:
    yield styled(host["name"], bold=True)
    for problem in host["problems"]:
        yield from _wrapped(f"! {problem}", 2, width, "red")
    for gpu in host["gpus"]:
        yield from _gpu(gpu, name_width, width)
    if not host["gpus"] and not host["problems"]:
        yield "  no GPU found"
    if services := [each for each in host["services"] if (each["wanted"], each["actual"]) not in _NOT_WORTH_A_LINE]:
        yield from _services(services, width)
    for note in host["notes"]:
        yield from _wrapped(f"note: {note}", 2, width)


def _gpu(gpu: Json, name_width: int, width: int) -> Iterator[str]:
    used, total = gpu["memory_used_mib"], gpu["memory_total_mib"]
    colour = _COLOURS[gpu["state"]]
    cells = [plain(gpu["name"]).ljust(name_width), styled(gpu["state"].ljust(7), colour)]
    if used is not None and total:
        filled = min(_BAR, round(_BAR * used / total))
        cells += [styled("█" * filled, colour) + "░" * (_BAR - filled), f"{used / 1024:5.1f}/{total / 1024:.1f} GiB"]
        cells[-1] = cells[-1].ljust(15)
        cells += [f"{_figure(gpu['temperature_c']):>3}°C", f"{_figure(gpu['power_w']):>3} W"]
    yield f"  {'  '.join(cells)}".rstrip()
    remarks = [
        *(["unified memory, shared with the system"] * gpu["unified"]),
        *(["undeclared"] * (not gpu["declared"])),
    ]
    if remarks and used is not None:
        yield from _wrapped(f"{gpu['model'] or gpu['vendor']}: {', '.join(remarks)}", 4, width)
    if gpu["hold"]:
        yield from _wrapped(held_by(gpu["hold"]), 4, width, "cyan")
        if gpu["hold"]["stopped"]:
            yield from _wrapped(f"stopped: {'; '.join(gpu['hold']['stopped'])}", 4, width, "cyan")
    for holder in gpu["holders"]:
        who = ", ".join(filter(None, [f"pid {holder['pid']}", holder["user"]]))
        owner = "desktop" if holder["desktop"] else holder["owner"]
        yield from _wrapped(
            f"{size(holder['memory_mib']):>9}  {owner}: {holder['name'] or '?'} ({who})", 4, width, hang=11
        )
    if (gpu["memory_unattributed_mib"] or 0) > (_NOTABLE_MIB if gpu["state"] == "free" or gpu["holders"] else 0):
        yield f"    {size(gpu['memory_unattributed_mib']):>9}  unattributed"


def _services(services: list[Json], width: int) -> Iterator[str]:
    header = ["SERVICE", "WANTED", "ACTUAL", "UP", "URL"]
    rows = [[plain(cell) for cell in _service_cells(service)] for service in services]
    widths = [max(len(row[column]) for row in [header, *rows]) for column in range(len(header) - 1)]
    yield "  " + styled("  ".join([*map(str.ljust, header, widths), header[-1]]), bold=True)
    for service, row in zip(services, rows, strict=True):
        cells = list(map(str.ljust, row, widths))
        fits = 2 + len("  ".join([*cells, row[-1]])) <= width
        cells[2] = styled(cells[2], _COLOURS.get(service["actual"]))
        yield f"  {'  '.join([*cells, row[-1] if fits else ''])}".rstrip()
        if not fits and service["url"]:
            yield f"    {row[-1]}"
        for remark in service["remarks"]:
            yield from _wrapped(remark, 4, width, "yellow")


def _service_cells(service: Json) -> list[str]:
    uptime = "-" if service["uptime_s"] is None else _duration(service["uptime_s"])
    return [service["name"], service["wanted"] or "-", service["actual"], uptime, service["url"] or "-"]


def _duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes < 60:
        return f"{minutes}m" if minutes else f"{int(seconds)}s"
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes < 24 * 60 else f"{minutes // 1440}d{minutes // 60 % 24:02}h"


def _figure(value: int | None) -> str:
    return "?" if value is None else str(value)


def _wrapped(text: str, indent: int, width: int, colour: str | None = None, hang: int = 2) -> Iterator[str]:
    first, later = " " * indent, " " * (indent + hang)
    wrapper = textwrap.TextWrapper(width, first, later, break_long_words=False, break_on_hyphens=False)
    return (styled(line, colour) for line in wrapper.wrap(plain(text)))
