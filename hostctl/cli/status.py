import sys
from contextlib import ExitStack
from typing import NoReturn

import click

from hostctl import output
from hostctl.cli import options
from hostctl.gpus.attention import attention_exit_code, describe_attention
from hostctl.gpus.status import HostStatus, exit_code, read_status
from hostctl.gpus.status_json import status_json
from hostctl.gpus.status_screen import render_status
from hostctl.gpus.status_watch import INTERVAL_S, watch_status
from hostctl.inventory.reading.load import load_fleet
from hostctl.transport.bundle import build_in_background


@click.command()
@click.argument("targets", nargs=-1, metavar="[HOST[:GPU]]...", shell_complete=options.complete_gpus)
@click.option("-a", "--all", "show_all", is_flag=True, help="Also show disabled services and undeclared cards.")
@click.option("--free", is_flag=True, help="Exit 0 only if every GPU named is free.")
@click.option("--check", is_flag=True, help="Print only what needs attention, and exit 1 if anything does.")
@click.option("-w", "--watch", is_flag=True, help=f"Redraw every {INTERVAL_S} s, until Ctrl-C.")
@options.as_json
def command(targets: tuple[str, ...], show_all: bool, free: bool, check: bool, watch: bool, as_json: bool) -> None:
    """Show what runs, how clients reach it, and who holds each GPU.

    The last line says whether anything needs attention. It changes nothing, and wakes no model. It exits 3 if a host
    or a GPU could not be read, and still shows the rest.

    These need attention: an enabled service that is down or unhealthy, one that runs though it is not enabled, a unit
    that was edited, a program that was rebuilt, lost state, a change that was cut off, a faulty gateway, a stopped
    monitor, and messages that cannot be sent. A held GPU and an ordinary load do not.
    """
    inventory_options = options.inventory_options()

    def read() -> list[HostStatus]:
        with ExitStack() as builder:
            # Where the inventory has to be read, the bundle is built meanwhile.
            fleet = load_fleet(inventory_options, before_ansible=lambda: builder.enter_context(build_in_background()))
        return read_status(fleet, targets)

    if check and (free or watch):
        raise click.UsageError("--check goes with neither --free nor --watch.")
    if check:
        _print_attention(read(), as_json)
    if watch:
        if free or as_json or not sys.stdout.isatty():
            raise click.UsageError("--watch is for a terminal, and goes with neither --free nor --json.")
        watch_status(lambda width: render_status(read(), width, show_all=show_all))
        return
    hosts = read()
    if as_json:
        output.print_json(status_json(hosts))
    else:
        click.echo(render_status(hosts, output.width(), show_all=show_all))
    sys.exit(exit_code(hosts, require_free=free))


def _print_attention(hosts: list[HostStatus], as_json: bool) -> NoReturn:
    lines = describe_attention(hosts)
    if as_json:
        output.print_json({**status_json(hosts), "attention": lines})
    else:
        for line in lines:
            output.echo(output.plain(line))
    sys.exit(attention_exit_code(hosts))
