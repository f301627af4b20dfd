import sys

import click

from hostctl.cli import options


@click.command()
@click.argument("hosts", nargs=-1, metavar="[HOST]...", shell_complete=options.complete_hosts)
@click.option(
    "--service",
    "services",
    multiple=True,
    metavar="SERVICE",
    shell_complete=options.complete_services,
    help="Change only this service. It may be repeated.",
)
@click.option("--overwrite", is_flag=True, help="Replace hand-edited units, and keep a copy of each on its host.")
@click.option("--one-at-a-time", is_flag=True, help="Change host by host, and stop at the first that fails.")
@options.reason
@options.dry_run
@options.yes
def command(
    hosts: tuple[str, ...],
    services: tuple[str, ...],
    overwrite: bool,
    one_at_a_time: bool,
    reason: str | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Make the hosts match the inventory.

    It shows its plan, and asks if anything will stop. Old services answer while a host builds and downloads. Each new
    one must prove that it works, or its host rolls back. Ctrl-C rolls back too, and a second Ctrl-C leaves that to the
    host. A service on a GPU that free-gpu holds is left as it is.

    With --one-at-a-time, hosts go in the order that you name them, or else the inventory's, and those of a pipeline go
    together. Nothing changes if any host is unreachable or refuses its plan, so name the others to go on without it.
    """
    from hostctl.cli.terminal import change_workflow
    from hostctl.deploy.plan.request import Request

    request = Request(services=services, overwrite=overwrite, reason=reason)
    with change_workflow(request, dry_run=dry_run, yes=yes) as workflow:
        sys.exit(workflow.deploy(hosts, one_at_a_time=one_at_a_time))
