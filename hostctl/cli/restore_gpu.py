import sys
from contextlib import redirect_stdout

import click

from hostctl import output
from hostctl.cli import options
from hostctl.gpus.hold_calls import updating_wiki
from hostctl.gpus.hold_json import restore_json
from hostctl.gpus.plan_screen import render_restore_plan
from hostctl.gpus.restore import PlannedRestore, plan_restore
from hostctl.gpus.targets import find_only_hold
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.reading.load import load_fleet_with_secrets


@click.command()
@click.argument("target", metavar="[HOST[:GPU]]", required=False, shell_complete=options.complete_gpus)
@click.option("--no-start", is_flag=True, help="End the hold, and start nothing.")
@options.dry_run
@options.yes
@options.as_json
def command(target: str | None, no_start: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """End a hold, and bring back what free-gpu stopped.

    A GPU's name is enough if only one host has it, and no name is needed if the fleet has only one hold.
    It also ends a loan early. It stops nothing, and keeps the hold if what was stopped would not fit.
    """
    fleet = load_fleet_with_secrets(options.inventory_options())
    # With --json, stdout has the document alone.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        planned = _show_plan(fleet, target, start=not no_start)
        done = False
        if planned and planned.plan.holds and not dry_run:
            _restore(planned)
            done = True
    if as_json:
        output.print_json(restore_json(planned, done=done))


def _show_plan(fleet: Fleet, target: str | None, *, start: bool) -> PlannedRestore | None:
    if target is None:
        found = find_only_hold(fleet)
        for warning in found.warnings:
            output.warn(warning)
        if found.target is None:
            click.echo("No host has a hold, so there is nothing to restore.")
            return None
        target = found.target
    planned = plan_restore(fleet, target, start=start)
    if planned.plan.holds:
        click.echo(render_restore_plan(planned.host.name, planned.plan, output.width()))
    else:
        click.echo(output.plain(f"{target} has no hold, so there is nothing to restore."))
    return planned


def _restore(planned: PlannedRestore) -> None:
    host = planned.host
    with updating_wiki(planned.fleet, host, output.warn):
        warnings = planned.apply(output.say)
        for hold in planned.plan.holds:
            click.echo(output.styled(f"{host.name}:{hold.gpu} is no longer held.", "green"))
        for warning in warnings:
            output.warn(warning)
