"""The services and the gateway on the screen of `hostctl status`."""

from collections.abc import Iterator, Sequence

from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import ServiceStatus
from hostctl.gpus.status import HostStatus
from hostctl.gpus.status_clients import Address, ClientView, HostGateway
from hostctl.output import plain, styled, wrap

_COLOURS = {
    Actual.READY: "green",
    Actual.STARTING: "yellow",
    Actual.UNKNOWN: "red",
    Actual.UNHEALTHY: "red",
    Actual.FAILED: "red",
    Actual.HELD: "cyan",
}
_COLUMNS = ("SERVICE", "STATE", "UP", "MODEL", "CLIENTS ASK FOR")
# This many columns are always side by side. Each of the others moves to a line of its own in a narrow window.
_FIXED_COLUMNS = 3
_STATE_COLUMN = 1
_GAP = "  "


def gateway_lines(gateway: HostGateway, width: int) -> Iterator[str]:
    line = f"  gateway {styled(gateway.actual, 'red' if gateway.problem else _COLOURS.get(gateway.actual))}"
    if gateway.address:
        line += f" at {styled(_describe_address(gateway.address), 'yellow' if gateway.address.is_open else None)}"
    yield line
    if gateway.problem:
        yield from wrap(gateway.problem, 4, width, "yellow")


def service_lines(host: HostStatus, width: int) -> Iterator[str]:
    if not host.services:
        return
    rows = [_cells(host, service) for service in host.services]
    widths = _column_widths(rows, width)
    yield styled(f"  {_GAP.join(_pad(_COLUMNS, widths))}".rstrip(), bold=True)
    for service, row in zip(host.services, rows, strict=True):
        cells = _pad([cell or "-" for cell in row], widths)
        cells[_STATE_COLUMN] = styled(cells[_STATE_COLUMN], _COLOURS.get(service.actual))
        yield f"  {_GAP.join(cells)}".rstrip()
        *_, model, request = row
        if model and len(widths) <= _FIXED_COLUMNS:
            yield from wrap(model, 4, width)
        if request and len(widths) < len(_COLUMNS):
            has_names = bool(host.client_views[service.name].names)
            yield from wrap(f"ask for {request}" if has_names else request, 4, width)
        for remark in service.remarks:
            yield from wrap(remark, 4, width, "yellow")


def _column_widths(rows: Sequence[Sequence[str]], width: int) -> list[int]:
    """Return the widths of as many columns as fit."""
    widths = [max(len(cell) for cell in column) for column in zip(_COLUMNS, *rows, strict=True)]
    while len(widths) > _FIXED_COLUMNS and sum(len(_GAP) + each for each in widths) > width:
        widths.pop()
    return widths


def _pad(cells: Sequence[str], widths: Sequence[int]) -> list[str]:
    return [cell.ljust(width) for cell, width in zip(cells, widths, strict=False)]


def _cells(host: HostStatus, service: ServiceStatus) -> list[str]:
    view = host.client_views.get(service.name, ClientView())
    uptime = "" if service.uptime_s is None else _format_uptime(service.uptime_s)
    request = "" if service.displaced_by else _describe_request(host, view)
    cells = (service.name, _describe_state(service), uptime, view.model or "", request)
    return [plain(cell) for cell in cells]


def _describe_state(service: ServiceStatus) -> str:
    if service.until:
        return f"{service.actual}, on trial"
    if service.wanted is State.ENABLED:
        return service.actual
    if service.wanted and service.actual in (Actual.STOPPED, Actual.ABSENT):
        return service.wanted
    return f"{service.actual}, {service.wanted or 'orphan'}"


def _describe_request(host: HostStatus, view: ClientView) -> str:
    """Say which names to ask for, and where, unless the gateway's own line says that."""
    names = ", ".join(view.names)
    if view.address is None or (host.gateway and view.address == host.gateway.address):
        return names
    address = _describe_address(view.address)
    return f"{names} at {address}" if names else address


def _describe_address(address: Address) -> str:
    if address.is_open:
        return f"{address.url} (OPEN: no key)"
    if address.needs_key:
        return f"{address.url} (key)"
    return address.url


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
