import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from hostctl import output
from hostctl.bench import measure
from hostctl.bench.workflow import Outcome, bench
from hostctl.cli import options
from hostctl.errors import Exit
from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import Settings
from hostctl.history.collect import load_for_recording

MOST_TOKENS = 2**21


def numbers(name: str, least: int, most: int, about: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def parse(context: click.Context, option: click.Parameter, typed: str | None) -> tuple[int, ...] | None:
        if typed is None:
            return None
        words = [] if typed.strip().lower() == "none" else typed.replace(",", " ").split() or [typed]
        return tuple(sorted({click.IntRange(least, most)(word, option, context) for word in words}))

    default = ",".join(map(str, getattr(Settings, name)))
    return click.option(f"--{name}", metavar="N,N|none", callback=parse, help=f"{about}  [default: {default}]")


@click.command()
@click.argument("service", shell_complete=options.complete_services)
@click.option("--against", metavar="SERVICE", shell_complete=options.complete_services, help="Compare it with this.")
@numbers("decode", 8, MOST_TOKENS, "How many tokens to have written.")
@numbers("prefill", 32, MOST_TOKENS, "How many tokens to have read.")
@numbers("concurrency", 1, 256, "How many requests to send at once.")
@click.option(
    "--repeats", type=click.IntRange(1, 100), metavar="N", help=f"Of each test.  [default: {Settings.repeats}]"
)
@click.option("--sanity/--no-sanity", default=None, help="Ask the sanity questions.  [default: yes]")
@click.option("--think/--no-think", default=None, help="Let a thinking model think.  [default: yes]")
@click.option(
    "--answer-tokens",
    type=click.IntRange(1, MOST_TOKENS),
    metavar="N",
    help=f"The most for one sanity answer, thinking included.  [default: {Settings.answer_tokens}]",
)
@options.reason
@options.as_json
def command(service: str, against: str | None, reason: str | None, as_json: bool, **settings: Any) -> None:
    """Measure and record a running service's speed and sanity."""
    fleet = load_for_recording(options.access())
    chosen = {name: value for name, value in settings.items() if value is not None}
    with _progress_bar() as progress:
        outcome = bench(fleet, service, against, chosen, reason, progress)
    if outcome.against and outcome.why_recorded:
        output.say(f"{outcome.why_recorded}, so this uses its last recorded run, of {outcome.against.time}.")
    if as_json:
        output.print_json(_document(outcome))
    else:
        _print(outcome)
    for warning in outcome.warnings:
        output.warn(warning)
    sys.exit(Exit.FAILED if outcome.result.measured_nothing else Exit.DONE)


@contextmanager
def _progress_bar() -> Iterator[measure.Progress]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        tasks: dict[str, Any] = {}

        def show(stage: str, finished: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(output.plain(stage), total=total)
            bar.update(tasks[stage], completed=finished)

        yield show


def _document(outcome: Outcome) -> dict[str, Any]:
    if outcome.against is None:
        return asdict(outcome.result) | {"against": None, "differences": []}
    against = asdict(outcome.against) | {"recorded": outcome.why_recorded is not None}
    differences = [one._asdict() for one in tables.differences(outcome.result, outcome.against)]
    return asdict(outcome.result) | {"against": against, "differences": differences}


def _print(outcome: Outcome) -> None:
    result, against = outcome.result, outcome.against
    if against:
        _print_table(tables.side_by_side(result, against))
        names = tables.names(result, against)
        both = zip(names, (result, against), strict=True)
        lines = [f"{name}: {remark}" for name, one in both for remark in tables.remarks(one)]
        if apart := tables.flags_apart(result, against):
            lines += [f"Only in {names[0]} (+), and only in {names[1]} (-):", *(f"  {line}" for line in apart)]
    else:
        click.echo(output.styled(result.label, bold=True))
        click.echo(output.plain("; ".join(f"{name}: {value}" for name, value in tables.conditions(result))))
        _print_table(tables.speed(result))
        _print_table(tables.sanity(result))
        lines = tables.remarks(result)
    if lines:
        click.echo(output.plain("\n".join(["", *lines])))


def _print_table(source: tables.Table) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for head in source.heads:
        table.add_column(Text(output.plain(head)), overflow="fold")
    for row in source.rows:
        table.add_row(*(Text(output.plain(cell)) for cell in row))
    if source.rows:
        Console(width=None if sys.stdout.isatty() else 200).print("", table)
