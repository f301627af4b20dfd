import shlex
from dataclasses import asdict

import click

from hostctl import output
from hostctl.cli import options
from hostctl.inventory.reading.load import load_fleet


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@options.as_json
def command(service: str, as_json: bool) -> None:
    """Print a service's settings, command line and unit.

    It reads only the inventory, and masks secrets.
    """
    import yaml

    from hostctl.deploy.show import show_service

    fleet = load_fleet(options.access())
    shown = show_service(fleet, fleet.service(service))
    if as_json:
        output.print_json(asdict(shown))
        return
    sections = [
        _section(f"{shown.host}/{shown.name}", yaml.safe_dump(shown.settings, sort_keys=False, allow_unicode=True))
    ]
    if shown.command and shown.unit:
        variables = [f"{name}={shlex.quote(value)}" for name, value in (shown.environment or {}).items()]
        sections.append(_section("Command", " ".join([*variables, shlex.join(shown.command)])))
        sections.append(_section("Unit", shown.unit))
    click.echo("\n\n".join(sections))


def _section(title: str, text: str) -> str:
    return f"{output.styled(f'# {title}', bold=True)}\n{output.plain(text).rstrip()}"
