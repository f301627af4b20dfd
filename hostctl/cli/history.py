import sys
import textwrap

import click

from hostctl import output
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.history import query, record_files
from hostctl.history.dates import parse_day
from hostctl.history.events import Event
from hostctl.history.wiki import event_table
from hostctl.history.wiki.write import wiki_of
from hostctl.inventory.reading.load import load_fleet

COLOURS = {"done": "green", "refused": "yellow", "rolled-back": "yellow"}


@click.command()
@click.argument("subject", metavar="[HOST|SERVICE]", required=False, shell_complete=options.complete_subjects)
@click.option("--since", metavar="DAY", help="From this day on, in UTC.")
@click.option("--until", metavar="DAY", help="Up to and including this day.")
@options.as_json
def command(subject: str | None, since: str | None, until: str | None, as_json: bool) -> None:
    """Print the record of what happened, oldest first.

    It contacts no host. `hostctl wiki` collects what the hosts have not handed over yet.
    """
    first, last = (parse_day(day) if day else None for day in (since, until))
    fleet = load_fleet(options.access())
    recorded, problems = record_files.read_events(wiki_of(fleet))
    events = query.select(fleet, recorded, subject, first, last)
    if as_json:
        output.print_json({"events": [event._asdict() for event in events]})
    elif events:
        click.echo("\n".join(_lines(events)))
    else:
        output.say("No event matches." if recorded else "Nothing is recorded yet. `hostctl wiki` asks the hosts.")
    for problem in problems:
        output.error(problem)
    sys.exit(Exit.FAILED if problems else Exit.DONE)


def _lines(events: list[Event]) -> list[str]:
    lines = []
    told: set[tuple[str | None, str, str]] = set()
    for event in events:
        subject = "/".join(filter(None, (event.host, event.service)))
        outcome = "" if event.action == "note" else output.styled(event.outcome, COLOURS.get(event.outcome, "red"))
        words = [f"{event.when:16}", output.styled(subject, bold=True), output.plain(event_table.what(event)), outcome]
        words += [output.plain(f"by {event.by}") if event.by else "", event_table.took(event)]
        lines.append("  ".join(filter(None, words)))
        details = event_table.summary(event._replace(error=None))
        if event.error:
            # Each service of a change carries its error, with the engine's log.
            failure = (event.change, event.host, event.error)
            details.append("for the same cause" if event.change and failure in told else event.error)
            told.add(failure)
        lines += [textwrap.indent(output.plain(detail), " " * 4) for detail in details]
    return lines
