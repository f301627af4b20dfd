import shlex
from dataclasses import asdict

import click
import yaml

from hostctl import output
from hostctl.cli import options
from hostctl.deploy.show import ShownService, lines_from_templates, show_service
from hostctl.deploy.show_brief import lay_out_command, list_facts
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.inventory.reading.load import load_fleet
from hostctl.trials.find import with_trial


@click.command()
@click.argument("reference", metavar="SERVICE", shell_complete=options.complete_services)
@click.option("-a", "--all", "show_all", is_flag=True, help="Print every setting, its command line and its unit.")
@click.option("--command", "only_command", is_flag=True, help="Print only its command, on one line.")
@click.option("--unit", "only_unit", is_flag=True, help="Print only its systemd unit.")
@options.as_json
def command(reference: str, show_all: bool, only_command: bool, only_unit: bool, as_json: bool) -> None:
    """Print a service's model, address and command.

    It masks secrets. It reads only the inventory, unless the name is that of a command on trial.
    --json has all that --all has. The unit assumes /usr/bin/python3 and the groups render and video, while a deploy
    writes what the host really has.
    """
    if [show_all, only_command, only_unit].count(True) > 1:
        raise click.UsageError("Give only one of --all, --command and --unit.")
    inventory = options.inventory_options()
    listed = load_fleet(inventory)
    fleet = with_trial(inventory, listed, reference)
    if fleet is not listed:
        output.say(f"{reference} is a command on trial. The inventory does not have it, so it counts as disabled.")
    service = fleet.service(reference)
    shown = show_service(fleet, service)
    if (only_command or only_unit) and shown.command is None:
        raise HostctlError(
            f"hostctl writes no command or unit for {service.label}, which is retired or hand-written. "
            f"For a hand-written one, run `systemctl cat {service.name}` on its host."
        )
    if only_command:
        _print_command(shown, as_json=as_json)
    elif only_unit:
        _print_unit(shown, as_json=as_json)
    elif as_json:
        output.print_json(asdict(shown))
    elif show_all:
        _print_all(shown)
    else:
        _print_brief(fleet, service, shown)


def _print_command(shown: ShownService, *, as_json: bool) -> None:
    if as_json:
        output.print_json({"command": shown.command, "environment": shown.environment})
    else:
        variables = [f"{name}={shlex.quote(value)}" for name, value in (shown.environment or {}).items()]
        click.echo(output.plain(" ".join([*variables, shlex.join(shown.command or ())])))


def _print_unit(shown: ShownService, *, as_json: bool) -> None:
    if as_json:
        output.print_json({"unit": shown.unit})
    else:
        click.echo(output.plain(shown.unit), nl=False)


def _print_all(shown: ShownService) -> None:
    settings = yaml.safe_dump(shown.settings, sort_keys=False, allow_unicode=True)
    sections = [_section(f"{shown.host}/{shown.name}", settings)]
    if shown.command and shown.unit:
        sections.append(_section("Command", lay_out_command(shown)))
        sections.append(_section("Unit", shown.unit))
    click.echo("\n\n".join(sections))


def _print_brief(fleet: Fleet, service: Service, shown: ShownService) -> None:
    click.echo(output.styled(service.label, bold=True))
    for label, fact in list_facts(fleet, service).items():
        output.echo(f"  {label:<10}{output.plain(fact)}", hang=10)
    if shown.command:
        click.echo(f"\n{output.plain(lay_out_command(shown))}")
    if added := lines_from_templates(fleet, service):
        click.echo("\n" + _section("Your template adds", "\n".join(added)))
    output.say("\n--all also prints every setting and the unit." if shown.unit else "\n--all prints every setting.")


def _section(title: str, text: str) -> str:
    return f"{output.styled(f'# {title}', bold=True)}\n{output.plain(text).rstrip()}"
