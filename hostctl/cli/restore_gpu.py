import click

from hostctl import output
from hostctl.agent.protocol import Json
from hostctl.cli import options
from hostctl.cli.gpu_change import recorded, step
from hostctl.gpus.freeing import GpuChange
from hostctl.gpus.status_screen import held_by
from hostctl.inventory.reading.load import load_fleet_with_secrets


@click.command()
@click.argument("target", metavar="HOST[:GPU]", shell_complete=options.complete_gpus)
@click.option("--no-start", is_flag=True, help="End the hold, and start nothing.")
@options.dry_run
@options.yes
def command(target: str, no_start: bool, dry_run: bool, yes: bool) -> None:
    """End a hold, and bring back what free-gpu stopped."""
    change = GpuChange.of(load_fleet_with_secrets(options.access()), target, "restore", start=not no_start)
    plan, host = change.plan(), change.host.name
    if not plan["holds"]:
        click.echo(output.plain(f"{target} has no hold, so there is nothing to restore."))
        return
    _show(host, plan)
    if dry_run:
        return
    with recorded(change):
        idle = change.apply(output.say)["idle"]
        for hold in plan["holds"]:
            click.echo(output.styled(f"{host}:{hold['gpu']} is no longer held.", "green"))
        for name in idle:
            output.warn(f"{name} is enabled, but the hold did not stop it. To start it: hostctl deploy {host}")
        for service, _ in change.pipelines(plan["start"]):
            output.warn(f"a pipeline's members must start together. Run: hostctl restart {service.label}")


def _show(host: str, plan: Json) -> None:
    click.echo(output.styled(host, bold=True))
    for hold in plan["holds"]:
        step("end", f"the hold on {hold['gpu']} ({held_by(hold)})", "cyan")
    for item in plan["start"]:
        if not item["run_by"]:
            step("start", item["label"], "green")
    for item in plan["stay"]:
        if not item["run_by"]:
            step("leave", f"{item['label']} stopped ({item['why']})")
