"""What only `hostctl try` has to show."""

import click

from hostctl import output
from hostctl.agent.messages.trials import Trial
from hostctl.cli.terminal import Terminal


class TrialTerminal(Terminal):
    def show_end(self, host: str, trial: Trial) -> None:
        click.echo(output.styled(host, bold=True))
        click.echo(f"  {output.styled('stop   ', 'red')}  {output.plain(trial.service)}")
        for record in trial.stopped:
            if not record.on_demand:
                click.echo(f"  {output.styled('start  ', 'green')}  {output.plain(record.name)}")

    def show_new_entry(self, file: str, service: str) -> None:
        click.echo(output.plain(f"edit {file}  adds {service}"))
