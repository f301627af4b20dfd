import sys

import click

from hostctl.cli import options


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@click.option("--to", "day", metavar="DAY", help="Go back to how it was at the end of this day, like 2026-08-16.")
@options.reason
@options.dry_run
@options.yes
def command(service: str, day: str | None, reason: str | None, dry_run: bool, yes: bool) -> None:
    """Undo the last change to a service.

    Its flags, build, image or model revision go back, or the switch that it was part of is reversed, on its host and in
    the inventory. Only the lines that differ are edited. Secrets stay as they are today. Twice is where you began.

    After a deploy that failed, it takes the inventory back to what still runs.

    It needs no git: a host keeps each service's last ten generations. If a line is encrypted, is a template, or also
    sets another service, it names the lines and changes nothing.
    """
    from hostctl.cli.rollback_terminal import RollbackTerminal
    from hostctl.deploy.plan.request import Request
    from hostctl.deploy.rollback.choice import ROLLBACK
    from hostctl.deploy.rollback.workflow import RollbackWorkflow
    from hostctl.history.dates import parse_day
    from hostctl.transport.ssh import SshTransport

    last_day = None if day is None else parse_day(day)
    request = Request(action=ROLLBACK, reason=reason)
    with SshTransport() as transport:
        workflow = RollbackWorkflow(options.inventory_options(), transport, RollbackTerminal(dry_run, yes), request)
        sys.exit(workflow.go_back(service, last_day))
