from functools import partial

import click

from hostctl.cli import options


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@click.argument("target", metavar="HOST[:GPU]", shell_complete=options.complete_gpus)
@click.option("--runtime", metavar="NAME", help="The runtime to use there, if not the one that it has.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="PORT", help="Its port there, if not the same.")
@options.reason
@options.dry_run
@options.yes
@options.as_json
def command(
    service: str,
    target: str,
    runtime: str | None,
    port: int | None,
    reason: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Move a service to another host or card.

    With no GPU named, it takes the free card that it fits best. HOST:GPU,GPU names several. The host downloads the
    model, or gets a checked copy of a `path` model through this machine. The old host answers until the new one is
    proved; on one host, the service restarts. Its inventory entry, history, benchmarks and wiki note follow.

    If it is cut off, run the same command again.
    """
    from hostctl.agent.messages.relocation import MOVE
    from hostctl.cli.relocation import relocate
    from hostctl.deploy.plan.request import Request
    from hostctl.moving.proposal import propose_move

    propose = partial(propose_move, reference=service, target=target, runtime=runtime, port=port)
    relocate(Request(action=MOVE, reason=reason), propose, dry_run=dry_run, yes=yes, as_json=as_json)
