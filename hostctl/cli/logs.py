from contextlib import suppress

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import HostctlError
from hostctl.inventory.reading.load import load_fleet


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@click.option("-n", "--lines", type=click.IntRange(0), default=200, show_default=True, help="How many to start with.")
def command(service: str, follow: bool, lines: int) -> None:
    """Print a service's journal.

    It is read from the service's host, with secrets masked.
    """
    from hostctl.agent.messages.call import Progress
    from hostctl.agent.messages.logs import LOGS, LogsRequest
    from hostctl.transport.calls import ask
    from hostctl.trials.find import with_trial

    def show(progress: Progress) -> None:
        for line in progress.lines:
            click.echo(output.plain(line))

    inventory = options.inventory_options()
    fleet = with_trial(inventory, load_fleet(inventory), service)
    chosen = fleet.service(service)
    request = LogsRequest(service=chosen.name, lines=lines, follow=follow)
    try:
        with suppress(KeyboardInterrupt):
            ask(fleet.hosts[chosen.host], LOGS, request, on_progress=show)
    except HostctlError as error:
        raise type(error)(f"{chosen.host}: {error}") from None
