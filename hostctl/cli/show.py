import shlex
from dataclasses import asdict

import click
import yaml

from hostctl import output
from hostctl.cli import options
from hostctl.deploy.show import ShownService, show_service
from hostctl.errors import HostctlError
from hostctl.inventory.reading.load import load_fleet


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@click.option("--command", "only_command", is_flag=True, help="Print only its command line.")
@options.as_json
def command(service: str, only_command: bool, as_json: bool) -> None:
    """Print a service's settings, command line and unit.

    It reads only the inventory, and masks secrets.
    """
    fleet = load_fleet(options.inventory_options())
    shown = show_service(fleet, fleet.service(service))
    if only_command:
        _print_command(shown, as_json=as_json)
        return
    if as_json:
        output.print_json(asdict(shown))
        return
    sections = [
        _section(f"{shown.host}/{shown.name}", yaml.safe_dump(shown.settings, sort_keys=False, allow_unicode=True))
    ]
    if shown.command and shown.unit:
        sections.append(_section("Command", _command_line(shown)))
        sections.append(_section("Unit", shown.unit))
    click.echo("\n\n".join(sections))


def _print_command(shown: ShownService, *, as_json: bool) -> None:
    if shown.command is None:
        raise HostctlError(
            f"hostctl writes no command for {shown.host}/{shown.name}, which is retired or hand-written. "
            f"For a hand-written one, run `systemctl cat {shown.name}` on its host."
        )
    if as_json:
        output.print_json({"command": shown.command, "environment": shown.environment})
    else:
        click.echo(output.plain(_command_line(shown)))


def _command_line(shown: ShownService) -> str:
    variables = [f"{name}={shlex.quote(value)}" for name, value in (shown.environment or {}).items()]
    return " ".join([*variables, shlex.join(shown.command or ())])


def _section(title: str, text: str) -> str:
    return f"{output.styled(f'# {title}', bold=True)}\n{output.plain(text).rstrip()}"
