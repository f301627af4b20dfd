import sys

import click

from hostctl import output
from hostctl.agent.messages.codec import Json
from hostctl.cli import options
from hostctl.disk.screen import file_system_json, item_json, render_disk
from hostctl.disk.survey import FleetDisks, survey_hosts
from hostctl.errors import Exit
from hostctl.inventory.reading.load import load_fleet_with_secrets


@click.command()
@click.argument("hosts", metavar="[HOST]...", nargs=-1, shell_complete=options.complete_hosts)
@options.as_json
def command(hosts: tuple[str, ...], as_json: bool) -> None:
    """Show what fills the disks: models, builds and images.

    Each has its size, the services that use it, and the day on which it last ran. `hostctl prune` deletes those that
    nothing needs. This changes nothing, and needs root on the hosts.
    """
    disks = survey_hosts(load_fleet_with_secrets(options.inventory_options()), hosts)
    if as_json:
        items = [item_json(name, item) for name, reply in disks.replies.items() for item in reply.items]
        output.print_json({"items": items, "hosts": _hosts_json(disks)})
    else:
        for name, reply in disks.replies.items():
            click.echo(render_disk(name, reply, output.width()))
    print_problems(disks)
    sys.exit(Exit.UNKNOWN if disks.errors else Exit.DONE)


def print_problems(disks: FleetDisks) -> None:
    for name, reply in disks.replies.items():
        for warning in reply.warnings:
            output.warn(f"{name}: {warning}")
    for name, error in disks.errors.items():
        output.error(f"{name}: {error}")


def _hosts_json(disks: FleetDisks) -> list[Json]:
    hosts: list[Json] = []
    for name, reply in disks.replies.items():
        hosts.append({"name": name, "error": None, "file_systems": list(map(file_system_json, reply.file_systems))})
    for name, error in disks.errors.items():
        hosts.append({"name": name, "error": str(error), "file_systems": None})
    return hosts
