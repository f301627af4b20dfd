import sys
from typing import TYPE_CHECKING

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import Exit

if TYPE_CHECKING:
    from hostctl.onboard.init.description import HostDescription


@click.command()
@click.argument("hosts", metavar="HOST...", nargs=-1, required=True)
@click.option("--dry-run", is_flag=True, help="Print the files, and write none.")
def command(hosts: tuple[str, ...], dry_run: bool) -> None:
    """Write an inventory from what is on the hosts.

    A HOST is a name as ssh takes it, or a host of the inventory that you have. The hosts are only read, and no file
    is overwritten.
    """
    from hostctl.inventory.reading.paths import short_path
    from hostctl.onboard.init.workflow import create_files, plan_init

    plan = plan_init(options.inventory_options(), hosts)
    for description in plan.described:
        _show(description)
    if not dry_run:
        create_files(plan.files)
    for path, text in plan.files.items():
        name = short_path(str(path))
        click.echo(output.plain(f"==> {name} <==\n{text}" if dry_run else f"Wrote {name}"))
    for note in plan.notes:
        output.say(note, "yellow")
    for name, error in plan.failed.items():
        output.error(f"{name}: {error} Nothing was written for it; run init again for that host.")
    if plan.described and not dry_run:
        _suggest(plan.described)
    sys.exit(Exit.UNKNOWN if plan.failed else Exit.DONE)


def _show(host: "HostDescription") -> None:
    click.echo(output.styled(host.name, bold=True))
    cards = [f"{name} ({gpu.get('memory', 'memory unknown')})" for name, gpu in host.gpus.items()]
    rows = [("GPUs", ", ".join(cards) or "none")]
    if host.mounts:
        rows.append(("mounts", ", ".join(host.mounts)))
    for name, service in host.tables.services.items():
        state = "running" if service["state"] == "enabled" else "stopped"
        port = f", port {service['port']}" if "port" in service else ""
        rows.append(("service", f"{name}: {state}, on {' and '.join(service['gpus']) or 'the CPU'}{port}"))
    rows += [("left out", f"the integrated GPU at {gpu.get('pci')}") for gpu in host.integrated.values()]
    rows += [("left out", each) for each in host.left_out]
    for label, text in rows:
        output.echo(output.plain(f"  {label:<9} {text}"), hang=10)
    for warning in host.warnings:
        output.warn(f"{host.name}: {warning}")
    click.echo()


def _suggest(hosts: "list[HostDescription]") -> None:
    states = {f"{host.name}/{name}": each["state"] for host in hosts for name, each in host.tables.services.items()}
    running = [label for label, state in states.items() if state == "enabled"]
    units = running or list(states)
    steps = {"hostctl status": "who holds each GPU", "hostctl check --live": "what is wrong, now or at boot"}
    if units:
        steps[f"hostctl adopt {units[0]} --dry-run"] = "how hostctl would run that unit"
    for host in hosts:
        for unit, title in host.proxies.items():
            steps[f"hostctl import {host.name}/{unit} --write"] = f"put the gateway in the place of {title}"
    steps[f"hostctl import - --write --host {hosts[0].name}"] = "add a command from a model card"
    output.say("\nNothing on the hosts was changed. Try next:")
    width = max(len(step) for step in steps)
    for step, purpose in steps.items():
        output.say(f"  {step:<{width}}  # {purpose}")
