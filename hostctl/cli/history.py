import sys
import textwrap

import click

from hostctl import output
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.events import Event, describe_time
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.history import query, record_files
from hostctl.history.dates import parse_day
from hostctl.history.record_files import wiki_folder
from hostctl.history.wiki import event_table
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
    A DAY is like 2026-08-16, '16 Aug 2026' or yesterday. It exits 1 if a line of the record is damaged.
    """
    first = parse_day(since) if since else None
    last = parse_day(until) if until else None
    fleet = load_fleet(options.inventory_options())
    recorded, problems = record_files.read_events(wiki_folder(fleet))
    events = query.select(fleet, recorded, subject, first, last)
    if as_json:
        output.print_json({"events": [encode(event) for event in events]})
    elif events:
        output.echo("\n".join(_lines(events)))
    else:
        output.say("No event matches." if recorded else "Nothing is recorded yet. `hostctl wiki` asks the hosts.")
    for problem in problems:
        output.error(problem)
    sys.exit(Exit.FAILED if problems else Exit.DONE)


def _lines(events: list[Event]) -> list[str]:
    lines = []
    told: set[tuple[str | None, str, str]] = set()
    for event in events:
        lines.append(_headline(event))
        details = event_table.summary(event._replace(error=None, failure=None))
        if event.error:
            # Each service of a change carries its error, with the engine's log.
            cause = (event.change, event.host, event.error)
            details.append("for the same cause" if event.change and cause in told else event.error)
            told.add(cause)
        elif event.failure:
            details.append(event.failure.describe())
        lines += [textwrap.indent(output.plain(detail), " " * 4) for detail in details]
    return lines


def _headline(event: Event) -> str:
    subject = query.EventSubject(event.host, event.service).label
    action = event_table.what(event.action, event.step)
    when = event.date or describe_time(event.time)
    words = [f"{when:20}", output.styled(subject, bold=True), output.plain(action)]
    if event.action != "note":
        words.append(output.styled(event.outcome, COLOURS.get(event.outcome, "red")))
    if event.by:
        words.append(output.plain(f"by {event.by}"))
    if took := event_table.took(event.duration_s, event.downtime_s):
        words.append(took)
    return "  ".join(words)
