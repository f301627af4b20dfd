from dataclasses import asdict

import click

from hostctl import output
from hostctl.cli import options
from hostctl.engines.endpoints import ModelEndpoint, list_endpoints
from hostctl.inventory.reading.load import load_fleet

_COLUMNS = ("HOST", "BASE URL", "KEY", "MODEL")


@click.command()
@options.as_json
def command(as_json: bool) -> None:
    """Print each model's names and base URL, for clients.

    It also says whether a key is needed, and reads only the inventory.
    A loopback address works on that host alone. The URL is the gateway's if the host has one. Otherwise it is the
    service's own, and a request must use the service's served name.
    """
    fleet = load_fleet(options.inventory_options())
    options.warn_if_no_inventory(fleet)
    endpoints = list_endpoints(fleet)
    if as_json:
        output.print_json({"models": [asdict(endpoint) for endpoint in endpoints]})
        return
    if not endpoints:
        output.say("No enabled service has a port. `hostctl enable SERVICE` starts one.")
        return
    rows = [_COLUMNS, *map(_cells, endpoints)]
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    names_column = min(sum(width + 2 for width in widths[:-1]), output.width() * 2 // 3)
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        output.echo(output.styled(line.rstrip(), bold=row is _COLUMNS), hang=names_column)


def _cells(endpoint: ModelEndpoint) -> tuple[str, ...]:
    return (endpoint.host, endpoint.url, "yes" if endpoint.key else "no", ", ".join(endpoint.names))
