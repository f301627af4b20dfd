from functools import partial

import click

from hostctl.cli import options


@click.command()
@click.argument("old", shell_complete=options.complete_services)
@click.argument("new")
@options.reason
@options.dry_run
@options.yes
@options.as_json
def command(old: str, new: str, reason: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Give a service another name, which restarts it.

    Its history, benchmarks, generations and wiki note follow, and so do the links to the note and each `extends` and
    `successor` that names it. Clients that ask for the old name need it among the service's `aliases`.

    If it is cut off, run the same command again.
    """
    from hostctl.agent.messages.relocation import RENAME
    from hostctl.cli.relocation import relocate
    from hostctl.deploy.plan.request import Request
    from hostctl.moving.proposal import propose_rename

    propose = partial(propose_rename, reference=old, name=new)
    relocate(Request(action=RENAME, reason=reason), propose, dry_run=dry_run, yes=yes, as_json=as_json)
