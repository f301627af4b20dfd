import os
import shutil
import sys
import time
from contextlib import suppress

import click

from hostctl import output
from hostctl.agent.protocol import Json
from hostctl.cli import options
from hostctl.errors import Exit, HostctlError
from hostctl.gpus.status import exit_code, read_status
from hostctl.gpus.status_screen import screen
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.transport.bundle import bundle

WATCH_INTERVAL_S = 2
_HOME_AND_CLEAR = "\x1b[H\x1b[J"


@click.command()
@click.argument("targets", nargs=-1, metavar="[HOST[:GPU]]...", shell_complete=options.complete_gpus)
@click.option("--free", is_flag=True, help="Exit 0 only if every GPU named is free.")
@click.option("-w", "--watch", is_flag=True, help=f"Redraw every {WATCH_INTERVAL_S} s, until Ctrl-C.")
@options.as_json
def command(targets: tuple[str, ...], free: bool, watch: bool, as_json: bool) -> None:
    """Show who holds each GPU, and what each service is doing."""
    access = options.access()
    if watch:
        if free or as_json or not sys.stdout.isatty():
            raise click.UsageError("--watch is for a terminal, and goes with neither --free nor --json.")
        _watch(access, targets)
        return
    hosts = _read(access, targets)
    if as_json:
        output.print_json({"hosts": hosts})
    else:
        click.echo(screen(hosts, shutil.get_terminal_size().columns))
    sys.exit(exit_code(hosts, free=free))


def _read(access: InventoryOptions, targets: tuple[str, ...]) -> list[Json]:
    # Compiling the bundle takes 18 MB for a moment, which would otherwise come on top of Ansible's 45.
    return read_status(load_fleet(access, before_ansible=bundle), targets)


def _watch(access: InventoryOptions, targets: tuple[str, ...]) -> None:
    """Each frame has a process of its own, since within one Ansible remembers which files an inventory has."""
    with suppress(KeyboardInterrupt):
        while True:
            if (child := os.fork()) == 0:
                try:
                    _draw(access, targets)
                finally:
                    os._exit(Exit.DONE)
            os.waitpid(child, 0)
            time.sleep(WATCH_INTERVAL_S)


def _draw(access: InventoryOptions, targets: tuple[str, ...]) -> None:
    columns, rows = shutil.get_terminal_size()
    try:
        lines = screen(_read(access, targets), columns).split("\n")
    except HostctlError as error:
        lines = output.styled(error, "red").split("\n")
    footer = f"{time.strftime('%H:%M:%S')}  Ctrl-C ends this."
    if (hidden := len(lines) - (rows - 2)) > 0:
        lines, footer = lines[:-hidden], f"{footer} {hidden} more lines: name a host, or make the window taller."
    click.echo(_HOME_AND_CLEAR + "\n".join([*lines, "", footer]), nl=False)
