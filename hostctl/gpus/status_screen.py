"""The text of `hostctl status`, laid out for 80 columns. Colour only repeats what the words say."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from hostctl.agent.messages.cards import GpuState
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import GpuStatus, ProcessStatus, ServiceStatus
from hostctl.gpus.status import HostStatus
from hostctl.gpus.wording import describe_hold, format_size
from hostctl.output import plain, styled

_BAR_WIDTH = 20
_GPU_COLOURS = {GpuState.FREE: "green", GpuState.BUSY: "yellow", GpuState.UNKNOWN: "red"}
_SERVICE_COLOURS = {
    Actual.READY: "green",
    Actual.STARTING: "yellow",
    Actual.UNKNOWN: "red",
    Actual.UNHEALTHY: "red",
    Actual.FAILED: "red",
    Actual.HELD: "cyan",
}
# Up to this much is the driver's own bookkeeping.
_BOOKKEEPING_MIB = 128
# The URL follows these columns, or gets a line of its own where it does not fit.
_SERVICE_COLUMNS = ("SERVICE", "WANTED", "ACTUAL", "UP")


def render_status(hosts: Sequence[HostStatus], width: int) -> str:
    name_width = max((len(gpu.name) for host in hosts for gpu in host.gpus), default=0)
    return "\n\n".join("\n".join(_host_lines(host, name_width, width)) for host in hosts)


def _host_lines(host: HostStatus, name_width: int, width: int) -> Iterator[str]:
    yield styled(host.name, bold=True)
    for problem in (*host.problems, *host.alerts):
        yield from _wrap(f"! {problem}", 2, width, "red")
    for gpu in host.gpus:
        yield _gpu_headline(gpu, name_width)
        yield from _gpu_details(gpu, width)
    if not host.gpus and not host.problems:
        yield "  no GPU found"
    services = [service for service in host.services if not _is_retired_and_gone(service)]
    if services:
        yield from _service_table(services, host.urls, width)
    for note in host.notes:
        yield from _wrap(f"note: {note}", 2, width)


def _gpu_headline(gpu: GpuStatus, name_width: int) -> str:
    card = gpu.card
    colour = _GPU_COLOURS[gpu.state]
    cells = [plain(gpu.name).ljust(name_width), styled(gpu.state.value.ljust(7), colour)]
    if card.used_mib is not None and card.total_mib:
        filled = min(_BAR_WIDTH, round(_BAR_WIDTH * card.used_mib / card.total_mib))
        cells += [
            styled("█" * filled, colour) + "░" * (_BAR_WIDTH - filled),
            f"{card.used_mib / 1024:5.1f}/{card.total_mib / 1024:.1f} GiB".ljust(15),
            f"{_figure(card.temperature_c):>3}°C",
            f"{_figure(card.power_w):>3} W",
        ]
    return f"  {'  '.join(cells)}".rstrip()


def _gpu_details(gpu: GpuStatus, width: int) -> Iterator[str]:
    card = gpu.card
    remarks = []
    if card.unified:
        remarks.append("unified memory, shared with the system")
    if not gpu.declared:
        remarks.append("undeclared")
    if remarks and card.used_mib is not None:
        yield from _wrap(f"{card.model or card.vendor}: {', '.join(remarks)}", 4, width)
    if gpu.hold:
        yield from _wrap(describe_hold(gpu.hold), 4, width, "cyan")
        if gpu.hold.stopped:
            yield from _wrap(f"stopped: {'; '.join(gpu.hold.stopped)}", 4, width, "cyan")
    for process in gpu.processes:
        yield from _wrap(_process_line(process), 4, width, hang=11)
    if _unattributed_matters(gpu):
        yield f"    {format_size(card.unattributed_mib):>9}  unattributed"


def _process_line(process: ProcessStatus) -> str:
    holder = process.holder
    identity = f"pid {holder.pid}"
    if holder.user:
        identity += f", {holder.user}"
    owner = "desktop" if process.desktop else process.owner
    return f"{format_size(holder.memory_mib):>9}  {owner}: {holder.name or '?'} ({identity})"


def _unattributed_matters(gpu: GpuStatus) -> bool:
    """Whether it is worth a line. Even a little is, if nothing else explains why the GPU is not free."""
    unattributed_mib = gpu.card.unattributed_mib or 0
    if gpu.state is GpuState.FREE or gpu.processes:
        return unattributed_mib > _BOOKKEEPING_MIB
    return unattributed_mib > 0


def _is_retired_and_gone(service: ServiceStatus) -> bool:
    return service.wanted is State.RETIRED and service.actual in (Actual.ABSENT, Actual.UNKNOWN)


def _service_table(services: list[ServiceStatus], urls: Mapping[str, str | None], width: int) -> Iterator[str]:
    rows = [_service_cells(service) for service in services]
    widths = [max(len(cell) for cell in column) for column in zip(_SERVICE_COLUMNS, *rows, strict=True)]
    yield "  " + styled("  ".join([*_pad(_SERVICE_COLUMNS, widths), "URL"]), bold=True)
    for service, row in zip(services, rows, strict=True):
        name, wanted, actual, uptime = _pad(row, widths)
        line = f"  {name}  {wanted}  {styled(actual, _SERVICE_COLOURS.get(service.actual))}  {uptime}"
        url = plain(urls[service.name] or "-")
        if len(f"  {name}  {wanted}  {actual}  {uptime}  {url}") <= width:
            yield f"{line}  {url}"
        else:
            yield line.rstrip()
            if urls[service.name]:
                yield f"    {url}"
        for remark in service.remarks:
            yield from _wrap(remark, 4, width, "yellow")


def _service_cells(service: ServiceStatus) -> list[str]:
    uptime = "-" if service.uptime_s is None else _format_uptime(service.uptime_s)
    return [plain(cell) for cell in (service.name, service.wanted or "-", service.actual, uptime)]


def _pad(cells: Sequence[str], widths: Sequence[int]) -> list[str]:
    return [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]


def _format_uptime(uptime_s: int) -> str:
    minutes, seconds = divmod(uptime_s, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    if hours:
        return f"{hours}h{minutes:02}m"
    if minutes:
        return f"{minutes}m"
    return f"{seconds}s"


def _figure(value: int | None) -> str:
    return "?" if value is None else str(value)


def _wrap(text: str, indent: int, width: int, colour: str | None = None, hang: int = 2) -> list[str]:
    """Return the text as safe lines, of which all but the first are indented by `hang` more."""
    lines = textwrap.wrap(
        plain(text),
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [styled(line, colour) for line in lines]
