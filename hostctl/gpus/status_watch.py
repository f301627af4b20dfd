"""`hostctl status --watch`: the same screen, drawn again and again."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import click

from hostctl.errors import Exit, HostctlError
from hostctl.output import styled

INTERVAL_S = 2
_HOME_AND_CLEAR = "\x1b[H\x1b[J"
_FOOTER_ROWS = 2


def watch_status(render: Callable[[int], str]) -> None:
    """Draw what `render` returns for the width of the window, until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        while True:
            # Each frame has a process of its own, since within one Ansible remembers which files an inventory has.
            child = os.fork()
            if child == 0:
                try:
                    _draw_frame(render)
                finally:
                    os._exit(Exit.DONE)
            os.waitpid(child, 0)
            time.sleep(INTERVAL_S)


def _draw_frame(render: Callable[[int], str]) -> None:
    columns, rows = os.get_terminal_size()
    try:
        lines = render(columns).split("\n")
    except HostctlError as error:
        lines = styled(error, "red").split("\n")
    footer = f"{time.strftime('%H:%M:%S %Z')}  Ctrl-C ends this."
    hidden = len(lines) + _FOOTER_ROWS - rows
    if hidden > 0:
        lines = lines[:-hidden]
        footer += f" {hidden} more lines: name a host, or make the window taller."
    click.echo(_HOME_AND_CLEAR + "\n".join([*lines, "", footer]), nl=False)
