"""What free-gpu and restore-gpu print alike."""

import shutil
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

import click

from hostctl import output
from hostctl.errors import Unreadable
from hostctl.gpus.freeing import GpuChange
from hostctl.history.collect import keep_wiki


def step(verb: str, text: str, colour: str | None = None) -> None:
    """One line of a plan."""
    lines = textwrap.wrap(output.plain(text), max(shutil.get_terminal_size().columns - 9, 20), break_on_hyphens=False)
    click.echo(f"  {output.styled(verb.ljust(6), colour)} " + f"\n{' ' * 9}".join(lines))


@contextmanager
def recorded(change: GpuChange) -> Iterator[None]:
    """Brings the wiki up to date afterwards, however the change ended."""
    try:
        yield
    except KeyboardInterrupt:
        raise Unreadable(f"interrupted, and {change.host.name} may carry on alone. See `hostctl status`.") from None
    finally:
        for warning in keep_wiki(change.fleet, [change.host.name]):
            output.warn(warning)
