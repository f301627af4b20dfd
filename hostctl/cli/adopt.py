import sys
from itertools import groupby
from typing import TYPE_CHECKING

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import HostctlError

if TYPE_CHECKING:
    from hostctl.onboard.adopt.workflow import Adoption

COLOURS = {"-": "red", "+": "green"}


@click.command()
@click.argument("unit", metavar="HOST/UNIT", shell_complete=options.complete_services)
@click.option("--as-command", is_flag=True, help="Keep its ExecStart= as it is, script or wrapper included.")
@options.dry_run
@click.option("-y", "--yes", is_flag=True, help="Do not ask about what cannot be carried over.")
def command(unit: str, as_command: bool, dry_run: bool, yes: bool) -> None:
    """Take over a hand-written unit, without restarting it.

    Your unit stays what runs and boots until hostctl's own has been proved, at the next restart or change.
    """
    from hostctl.onboard.adopt import workflow

    adoption = workflow.plan(options.access(), unit, as_command=as_command)
    if adoption is None:
        click.echo(output.plain(f"{unit} is adopted already. Its next restart or change tries hostctl's own unit."))
        return
    _show(adoption)
    if adoption.obstacle:
        raise HostctlError(f"{adoption.label}: {adoption.obstacle}")
    if dry_run:
        return
    if adoption.losses and not yes and not (sys.stdin.isatty() and click.confirm("Adopt it anyway?", err=True)):
        raise HostctlError(
            "nothing was changed. --yes accepts what is marked check, and --as-command avoids most of it"
        )
    for warning in workflow.carry_out(adoption):
        output.warn(warning)
    click.echo(f"{output.plain(adoption.label)}: {output.styled('adopted', 'green')}, and not restarted.")
    verb = "restart" if adoption.state == "enabled" else "enable"
    output.say(f"Your unit stays what boots until `hostctl {verb} {adoption.label}`, or a change, proves hostctl's.")


def _show(adoption: "Adoption") -> None:
    from hostctl.inventory.reading.origins import short_path

    click.echo(f"{output.styled(adoption.label, bold=True)}: what runs (-), and what hostctl would run (+)")
    for section, lines in groupby(adoption.lines, key=lambda line: line.section):
        for at, line in enumerate(lines):
            click.echo(
                f"  {'' if at else section:<12}{output.styled(f'{line.sign} {line.text}', COLOURS.get(line.sign))}"
            )
    click.echo(f"  {'':<12}{output.styled('+ a guard, a probe and defaults, which `hostctl show` prints', 'green')}")
    facts = adoption.unit.facts
    steps = [f"edit {short_path(str(path))}" for path, file in adoption.editor.files.items() if file.is_changed]
    steps += [f"archive {path}" for path in adoption.unit.originals]
    if facts["switchable"] and facts["boots"] != (adoption.state == "enabled"):
        steps.append(f"{adoption.state.removesuffix('d')} it at boot, since its state is {adoption.state}")
    click.echo(output.plain("\n".join(steps)))
    for warning in adoption.warnings:
        output.say(f"note: {warning}")
    for loss in adoption.losses:
        output.say(f"check: {loss}", "yellow")
