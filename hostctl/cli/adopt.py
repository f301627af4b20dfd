import sys
from itertools import groupby
from typing import TYPE_CHECKING

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import HostctlError

if TYPE_CHECKING:
    from hostctl.onboard.adopt.proposal import Adoption

_COLOURS = {"-": "red", "+": "green"}


@click.command()
@click.argument("unit", metavar="HOST/UNIT", shell_complete=options.complete_services)
@click.option("--as-command", is_flag=True, help="Keep its ExecStart= as it is, script or wrapper included.")
@options.dry_run
@click.option("-y", "--yes", is_flag=True, help="Do not ask about what cannot be carried over.")
def command(unit: str, as_command: bool, dry_run: bool, yes: bool) -> None:
    """Take over a hand-written unit, without restarting it.

    Your unit stays what runs and boots until hostctl's own has been proved, at the next restart or change.
    """
    from hostctl.onboard.adopt.proposal import propose_adoption
    from hostctl.onboard.adopt.workflow import adopt
    from hostctl.transport.ssh import SshTransport

    adoption = propose_adoption(options.inventory_options(), unit, as_command=as_command)
    if adoption is None:
        output.echo(output.plain(f"{unit} is adopted already. Its next restart or change tries hostctl's own unit."))
        return
    _show_difference(adoption)
    _show_steps(adoption)
    if adoption.obstacle:
        raise HostctlError(f"{adoption.label}: {adoption.obstacle}")
    if dry_run:
        return
    if adoption.losses and not yes and not _accepts_losses():
        raise HostctlError(
            "nothing was changed. --yes accepts what is marked check, and --as-command avoids most of it"
        )
    for warning in adopt(SshTransport(), adoption, output.say):
        output.warn(warning)
    output.echo(f"{output.plain(adoption.label)}: {output.styled('adopted', 'green')}, and not restarted.")
    verb = "restart" if adoption.is_enabled else "enable"
    output.say(f"Your unit stays what boots until `hostctl {verb} {adoption.label}`, or a change, proves hostctl's.")


def _accepts_losses() -> bool:
    return sys.stdin.isatty() and click.confirm("Adopt it anyway?", err=True)


def _show_difference(adoption: "Adoption") -> None:
    output.echo(f"{output.styled(adoption.label, bold=True)}: what runs (-), and what hostctl would run (+)")
    for section, lines in groupby(adoption.difference, key=lambda line: line.section):
        for position, line in enumerate(lines):
            _show_row(section if position == 0 else "", line.sign, line.text)
    _show_row("", "+", "checks around each start, and hostctl's unit defaults")


def _show_row(heading: str, sign: str, text: str) -> None:
    click.echo(f"  {heading:<12}{output.styled(f'{sign} {text}', _COLOURS.get(sign))}")


def _show_steps(adoption: "Adoption") -> None:
    from hostctl.inventory.reading.paths import short_path

    steps = [f"edit {short_path(str(path))}" for path in adoption.editor.edit.changed_paths]
    steps += [f"keep a copy of {path} on the host" for path in adoption.unit.originals]
    if user := adoption.unit.facts.user:
        steps.append(f"add a system unit that starts and stops this unit of {user}, and let only that start at boot")
    if adoption.changes_boot:
        verb = "enable" if adoption.is_enabled else "disable"
        steps.append(f"{verb} it at boot, since its state is {adoption.state}")
    output.echo(output.plain("\n".join(steps)))
    for warning in adoption.warnings:
        output.say(f"note: {warning}")
    for loss in adoption.losses:
        output.say(f"check: {loss}", "yellow")
