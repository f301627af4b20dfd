import sys
from contextlib import redirect_stdout

import click

from hostctl import output
from hostctl.cli import options


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@click.option(
    "--to", "day", metavar="DAY", help="Go back to how it was at the end of this day in UTC, like 2026-08-16."
)
@options.reason
@options.dry_run
@options.yes
@options.as_json
def command(service: str, day: str | None, reason: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Undo the last change to a service.

    Its flags, build, image or model revision go back, or the switch that it was part of is reversed, on its host and in
    the inventory. Only the lines that differ are edited. Secrets stay as they are today. A second rollback undoes the
    first.

    Other services of that host go back with it if they share the runtime, the model or a line through `extends`.
    After a deploy that failed, it takes the inventory back to what still runs.

    It needs no git: a host keeps each service's last ten generations. If a line is encrypted, is a template, or also
    sets another host's service, it names the lines and changes nothing.
    """
    from hostctl.cli.rollback_terminal import RollbackTerminal
    from hostctl.deploy.plan.request import Request
    from hostctl.deploy.rollback.choice import ROLLBACK
    from hostctl.deploy.rollback.workflow import RollbackWorkflow
    from hostctl.history.dates import parse_day
    from hostctl.transport.ssh import SshTransport

    last_day = None if day is None else parse_day(day)
    request = Request(action=ROLLBACK, reason=reason)
    with SshTransport() as transport, redirect_stdout(sys.stderr if as_json else sys.stdout):
        workflow = RollbackWorkflow(options.inventory_options(), transport, RollbackTerminal(dry_run, yes), request)
        report = workflow.go_back(service, last_day)
    if as_json:
        output.print_json(
            {"summary": report.summary, "states": report.states, "edits": report.edits, "hosts": report.outcomes}
        )
    sys.exit(report.exit_code)
