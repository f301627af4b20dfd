import click

from hostctl import output
from hostctl.cli import options
from hostctl.history.add_note import add_note
from hostctl.history.collect import load_for_recording
from hostctl.history.dates import parse_day


@click.command()
@click.argument("subject", metavar="SERVICE", shell_complete=options.complete_subjects)
@click.argument("text")
@click.option("--date", "day", metavar="DAY", help="The day that it is about, if that is not today.")
def command(subject: str, text: str, day: str | None) -> None:
    """Add a note to the history of a service, or of a host.

    Give a host's name in place of SERVICE for the host. TEXT may have up to 10,000 characters. A DAY is like
    2026-08-16, '16 Aug 2026' or yesterday.
    """
    about = parse_day(day) if day is not None else None
    fleet = load_for_recording(options.inventory_options())
    file, warnings = add_note(fleet, subject, text, about)
    for warning in warnings:
        output.warn(warning)
    click.echo(f"Noted in {output.plain(file)}.")
