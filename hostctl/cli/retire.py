import sys
from functools import partial

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.inventory.model.fleet import Fleet


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@options.reason
@click.option("--successor", metavar="SERVICE", shell_complete=options.complete_services, help="What replaces it.")
@click.option("--date", metavar="DAY", help="When it was retired, if not today.")
@options.dry_run
@options.yes
def command(
    service: str, reason: str | None, successor: str | None, date: str | None, dry_run: bool, yes: bool
) -> None:
    """Stop a service for good, and remove its unit.

    The unit is archived, and the wiki page gets a banner. Its model and its build stay until `hostctl prune`, and their
    sizes are shown. SERVICE may also be an orphan: a unit that has left the inventory.
    """
    from hostctl.cli.terminal import change_workflow
    from hostctl.deploy.plan.request import Request
    from hostctl.deploy.states import to_retire
    from hostctl.history.dates import parse_day

    request = Request(action="retire", reason=reason, date=parse_day(date).isoformat() if date else None)
    edits_for = partial(to_retire, reason=reason, successor=successor)
    with change_workflow(request, dry_run=dry_run, yes=yes) as workflow:
        exit_code = workflow.retire(service, edits_for)
    if exit_code == Exit.DONE and not dry_run:
        _print_what_was_kept(workflow.fleet, workflow.labels)
    sys.exit(exit_code)


def _print_what_was_kept(fleet: Fleet, labels: tuple[str, ...]) -> None:
    from hostctl.disk.screen import render_kept
    from hostctl.disk.survey import left_behind

    kept, errors = left_behind(fleet, labels)
    for host, items in kept.items():
        click.echo(render_kept(host, items, output.width()))
    for host, error in errors.items():
        output.warn(f"{host}: its files are kept, and their size could not be read: {error}")
