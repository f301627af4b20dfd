import shutil
import sys

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.gpus.free import plan_free
from hostctl.gpus.hold_calls import updating_wiki
from hostctl.gpus.plan_screen import render_free_plan
from hostctl.gpus.wording import format_size
from hostctl.inventory.model import values
from hostctl.inventory.reading.load import load_fleet_with_secrets


@click.command()
@click.argument("target", metavar="HOST[:GPU]", shell_complete=options.complete_gpus)
@click.option("--kill", is_flag=True, help="Also end processes that belong to no unit or container: TERM, then KILL.")
@options.reason
@click.option(
    "--timeout", type=values.seconds, default="30s", metavar="TIME", help="How long the memory may take (30s)."
)
@options.dry_run
@options.yes
def command(target: str, kill: bool, reason: str | None, timeout: float, dry_run: bool, yes: bool) -> None:
    """Stop what holds a GPU, and keep it free until restore-gpu."""
    fleet = load_fleet_with_secrets(options.inventory_options())
    planned = plan_free(fleet, target, kill=kill, reason=reason, timeout_s=timeout)
    host = planned.host
    click.echo(render_free_plan(host.name, planned.plan, shutil.get_terminal_size().columns))
    for warning in planned.warnings:
        output.warn(warning)
    if dry_run:
        planned.raise_if_refused()
        return
    if planned.to_approve and not output.confirm("Go ahead?", yes=yes):
        sys.exit(Exit.FAILED)
    with updating_wiki(fleet, host, output.warn):
        reply = planned.apply(output.say)
        for gpu, mib in reply.occupied_mib.items():
            click.echo(output.styled(f"{host.name}:{gpu} is free ({format_size(mib)} in use), and held.", "green"))
        output.say(f"To give it back: hostctl restore-gpu {target}")
