import sys

import click

from hostctl import output
from hostctl.cli import options
from hostctl.cli.disk import print_problems
from hostctl.disk.prune import HostPrune, PrunePlan, plan_prune, prune_host
from hostctl.disk.screen import freed, item_json, render_prune_plan
from hostctl.errors import Exit
from hostctl.history.collect import update_wiki
from hostctl.inventory.reading.load import load_fleet_with_secrets


@click.command()
@click.argument("hosts", metavar="[HOST]...", nargs=-1, shell_complete=options.complete_hosts)
@options.reason
@options.dry_run
@click.option("-y", "--yes", is_flag=True, help="Do not ask before deleting.")
@options.as_json
def command(hosts: tuple[str, ...], reason: str | None, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Delete the models, builds and images that nothing needs.

    It deletes only what hostctl itself fetched, built or pulled. It keeps what a service needs, even a disabled one or
    one that is not yet deployed, and what a trial or one `rollback` needs. It never deletes a `path` model, or what
    someone else put in the cache. `hostctl disk` says why each thing stays.
    """
    fleet = load_fleet_with_secrets(options.inventory_options())
    plan = plan_prune(fleet, hosts)
    for name in plan.disks.replies:
        click.echo(render_prune_plan(name, plan.items.get(name, []), output.width()), err=as_json)
    print_problems(plan.disks)
    exit_codes = [Exit.UNKNOWN if plan.disks.errors else Exit.DONE]
    results = {}
    if plan.items and not dry_run:
        if output.confirm("Delete them?", yes=yes, consequence="delete files"):
            for name, items in plan.items.items():
                results[name] = prune_host(fleet, name, items, reason, output.say)
                _print_result(name, results[name], to_stderr=as_json)
            for warning in update_wiki(fleet, list(results)):
                output.warn(warning)
        else:
            exit_codes.append(Exit.FAILED)
    if as_json:
        _print_json(plan, results)
    sys.exit(max(exit_codes + [result.exit_code for result in results.values()]))


def _print_result(name: str, result: HostPrune, *, to_stderr: bool) -> None:
    for warning in result.reply.warnings:
        output.warn(f"{name}: {warning}")
    for failure in result.reply.failures:
        output.error(f"{name}: {failure.describe()}")
    if result.error:
        output.error(f"{name}: {result.error}")
    else:
        click.echo(output.plain(f"{name}: freed {freed(result.reply.deleted)}"), err=to_stderr)


def _print_json(plan: PrunePlan, results: dict[str, HostPrune]) -> None:
    items = []
    for name, planned in plan.items.items():
        for item in planned:
            deleted = results[name].was_deleted(item) if name in results else False
            items.append(item_json(name, item) | {"deleted": deleted})
    output.print_json({"items": items})
