"""What `enable`, `disable`, `restart` and `switch` share."""

import sys

import click

from hostctl.cli import options


def state_command(action: str, help_text: str) -> click.Command:
    @click.command(help=help_text)
    @click.argument("services", nargs=-1, required=True, metavar="SERVICE...", shell_complete=options.complete_services)
    @options.reason
    @options.dry_run
    @options.yes
    def command(services: tuple[str, ...], reason: str | None, dry_run: bool, yes: bool) -> None:
        from hostctl.cli.terminal import change_workflow
        from hostctl.deploy.plan.request import Request
        from hostctl.deploy.states import EDITS_FOR

        with change_workflow(Request(action=action, reason=reason), dry_run=dry_run, yes=yes) as workflow:
            sys.exit(workflow.set_states(services, EDITS_FOR[action]))

    return command
