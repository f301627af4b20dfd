"""The text of `hostctl status`, laid out for 80 columns. Colour only repeats what the words say."""

from collections.abc import Iterator, Sequence

from hostctl.agent.messages.cards import GpuState
from hostctl.agent.messages.status import GpuStatus, ProcessStatus
from hostctl.gpus.status import HostStatus
from hostctl.gpus.status_folding import fold, without_retired
from hostctl.gpus.status_services import gateway_lines, service_lines
from hostctl.gpus.status_summary import describe_calm, describe_folded, describe_trouble, describe_undeployed
from hostctl.gpus.wording import describe_hold, format_size
from hostctl.output import plain, styled, wrap

_BAR_WIDTH = 20
_GPU_COLOURS = {GpuState.FREE: "green", GpuState.BUSY: "yellow", GpuState.UNKNOWN: "red"}
# Up to this much is the driver's own bookkeeping.
_BOOKKEEPING_MIB = 128


def render_status(hosts: Sequence[HostStatus], width: int, *, show_all: bool = False) -> str:
    hosts = [without_retired(host) for host in hosts]
    folded = [fold(host) for host in hosts]
    shown = hosts if show_all else folded
    name_width = max((len(gpu.name) for host in shown for gpu in host.gpus), default=0)
    blocks = [list(_host_lines(host, name_width, width)) for host in shown]
    last_lines = wrap(describe_folded(hosts, shown) or "", 0, width)
    last_lines += wrap(describe_undeployed(folded) or "", 0, width, "yellow")
    if trouble := describe_trouble(folded):
        last_lines += wrap(trouble, 0, width, "red")
    else:
        last_lines += wrap(describe_calm(folded), 0, width, "green")
    return "\n\n".join("\n".join(block) for block in [*blocks, last_lines])


def _host_lines(host: HostStatus, name_width: int, width: int) -> Iterator[str]:
    yield styled(host.name, bold=True)
    for problem in (*host.problems, *host.alerts):
        yield from wrap(f"! {problem}", 2, width, "red")
    if host.gateway:
        yield from gateway_lines(host.gateway, width)
    yield from service_lines(host, width)
    for gpu in host.gpus:
        yield _gpu_headline(gpu, name_width)
        yield from _gpu_details(gpu, width)
    if not host.gpus and not host.problems:
        yield "  no GPU found"
    for note in host.notes:
        yield from wrap(f"note: {note}", 2, width)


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
        yield from wrap(f"{card.model or card.vendor}: {', '.join(remarks)}", 4, width)
    if gpu.hold:
        yield from wrap(describe_hold(gpu.hold), 4, width, "cyan")
        if gpu.hold.stopped:
            yield from wrap(f"stopped: {'; '.join(gpu.hold.stopped)}", 4, width, "cyan")
    for process in gpu.processes:
        yield from wrap(_process_line(process), 4, width, hang=11)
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


def _figure(value: int | None) -> str:
    return "?" if value is None else str(value)
