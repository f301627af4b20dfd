import sys
from functools import partial

import click

from hostctl.cli import options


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

    The unit is archived, the model's files stay, and the wiki page gets a banner.
    """
    from hostctl.cli.terminal import change_workflow
    from hostctl.deploy.plan.request import Request
    from hostctl.deploy.states import to_retire
    from hostctl.history.dates import parse_day

    request = Request(action="retire", reason=reason, date=parse_day(date).isoformat() if date else None)
    edits_for = partial(to_retire, reason=reason, successor=successor)
    with change_workflow(request, dry_run=dry_run, yes=yes) as workflow:
        sys.exit(workflow.set_states((service,), edits_for))
