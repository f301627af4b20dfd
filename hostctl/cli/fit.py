import sys

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.fit.document import fit_document
from hostctl.fit.placement import fit_command, fit_service
from hostctl.fit.view import show_fit
from hostctl.history.measurements import with_measurements
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.inventory.reading.load import load_fleet


@click.command()
@click.argument(
    "words", nargs=-1, required=True, metavar="SERVICE | -- COMMAND...", shell_complete=options.complete_services
)
@click.option("--offline", is_flag=True, help="Ask no host and no hub for the model's headers.")
@options.as_json
def command(words: tuple[str, ...], offline: bool, as_json: bool) -> None:
    """Show what a model needs, where it fits, and what must stop.

    Name a service, or give an engine's command line after --. It changes nothing.

    \b
    hostctl fit qwen36-q6
    hostctl fit -- vllm serve Qwen/Qwen3-8B --max-model-len 32768
    """
    fleet = with_measurements(load_fleet(options.inventory_options()))
    if len(words) == 1 and len(words[0].split()) == 1:
        fit = fit_service(fleet, fleet.service(words[0]), offline=offline)
    else:
        fit = fit_command(fleet, _pasted_service(fleet, words), offline=offline)
    if as_json:
        output.print_json(fit_document(fit))
    else:
        show_fit(fit)
    if problem := fit.unread_model:
        output.error(
            f"the model could not be read: {problem.message}. Correct its name, or give it `size` and `shape`."
        )
        sys.exit(Exit.UNKNOWN)


def _pasted_service(fleet: Fleet, words: tuple[str, ...]) -> Service:
    # The importers take long to load, and a service of the inventory does not need them.
    from hostctl.onboard import from_command
    from hostctl.onboard.parsers.report import printable

    imported = from_command.read_command(words)
    for warning in printable(imported.warnings, imported):
        output.warn(warning)
    return from_command.with_known_model(fleet, from_command.as_service(imported))
