import shlex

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

    from hostctl.deploy.show import describe

    fleet = load_fleet(options.access())
    shown = describe(fleet, fleet.service(service))
    if as_json:
        return output.print_json(shown)
    parts = {f"{shown['host']}/{shown['name']}": yaml.safe_dump(shown["settings"], sort_keys=False, allow_unicode=True)}
    if shown["unit"]:
        variables = [f"{name}={shlex.quote(value)}" for name, value in shown["environment"].items()]
        parts |= {"Command": " ".join([*variables, shlex.join(shown["command"])]), "Unit": shown["unit"]}
    return click.echo(
        "\n\n".join(
            f"{output.styled(f'# {title}', bold=True)}\n{output.plain(text).rstrip()}" for title, text in parts.items()
        )
    )
