import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console, Group
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from hostctl import output
from hostctl.bench.answer_screen import answers_document, render_answers
from hostctl.bench.measure import ShowStage
from hostctl.bench.prompt_file import read_prompts
from hostctl.bench.workflow import BenchOutcome, BenchReport, run_bench
from hostctl.cli import options
from hostctl.history.benchmarks import tables
from hostctl.history.benchmarks.results import BenchSettings
from hostctl.history.collect import load_for_recording
from hostctl.trials.find import with_trial

MOST_TOKENS = 2**21


def list_option(name: str, least: int, most: int, about: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return an option that takes a list of numbers, for the setting of this name."""

    def parse(context: click.Context, option: click.Parameter, typed: str | None) -> tuple[int, ...] | None:
        if typed is None:
            return None
        if typed.strip().lower() == "none":
            return ()
        # Text with no number in it is passed on whole, so that the error can quote it.
        words = typed.replace(",", " ").split() or [typed]
        return tuple(sorted({click.IntRange(least, most)(word, option, context) for word in words}))

    default = ",".join(map(str, getattr(BenchSettings, name)))
    return click.option(f"--{name}", metavar="N,N|none", callback=parse, help=f"{about}  [default: {default}]")


@click.command(short_help="Measure a service, or put your own prompts to it.")
@click.argument("service", shell_complete=options.complete_services)
@click.option(
    "--against",
    metavar="SERVICE",
    shell_complete=options.complete_services,
    help="Compare it with this, or with its last run.",
)
@click.option(
    "--prompts", "prompt_file", type=click.Path(path_type=Path), metavar="FILE", help="Ask these, and show the answers."
)
@list_option("decode", 8, MOST_TOKENS, "Lengths of answer to test, in tokens.")
@list_option("prefill", 32, MOST_TOKENS, "Lengths of prompt to test, in tokens.")
@list_option("concurrency", 1, 256, "How many requests to send at once.")
@click.option(
    "--repeats",
    type=click.IntRange(1, 100),
    metavar="N",
    help=f"Runs of each test.  [default: {BenchSettings.repeats}]",
)
@click.option("--sanity/--no-sanity", default=None, help="Ask the sanity questions.  [default: yes]")
@click.option("--think/--no-think", default=None, help="Let a thinking model think.  [default: yes]")
@click.option(
    "--answer-tokens",
    type=click.IntRange(1, MOST_TOKENS),
    metavar="N",
    help=f"The most for one answer, thinking included.  [default: {BenchSettings.answer_tokens}]",
)
@options.reason
@options.as_json
def command(
    service: str, against: str | None, prompt_file: Path | None, reason: str | None, as_json: bool, **settings: Any
) -> None:
    """Measure and record a running service's speed and sanity, or put your own prompts to it.

    The service must stream /v1/chat/completions. A test that it refuses, such as a prompt beyond its context, is shown
    as not measured. It exits 0 if anything was measured, whatever the answers were, and otherwise 1. It exits 3 if the
    host cannot be read.

    The FILE of --prompts is plain text with one prompt on each line, or with a line of --- between longer ones: at
    most 100 prompts and 1 MB. Other tests then run only if you name them. --against shows both services' answers side
    by side. A service's last answers are kept in your cache folder for that, and never in the wiki.
    """
    chosen = {name: value for name, value in settings.items() if value is not None}
    prompts = read_prompts(prompt_file) if prompt_file else None
    inventory = options.inventory_options()
    listed = load_for_recording(inventory)
    fleet = with_trial(inventory, listed, service, against)
    with _progress_bar() as progress:
        outcome = run_bench(fleet, service, against, chosen, prompts, reason, progress, listed=listed)
    _say_what_is_from_before(outcome)
    if as_json:
        _print_json(outcome)
    else:
        _print_outcome(outcome)
    for warning in outcome.warnings:
        output.warn(warning)
    sys.exit(outcome.exit_code)


def _say_what_is_from_before(outcome: BenchOutcome) -> None:
    answered = outcome.answered
    if answered and answered.against and answered.why_recorded:
        output.say(f"{answered.why_recorded}, so this uses its last answers, of {answered.against.time}.")
    measured = outcome.measured
    if measured and measured.against and measured.why_recorded:
        output.say(f"{measured.why_recorded}, so this uses its last recorded run, of {measured.against.time}.")


def _print_json(outcome: BenchOutcome) -> None:
    document: dict[str, Any] = {}
    if outcome.answered:
        document |= answers_document(outcome.answered)
    if outcome.measured:
        document |= _document(outcome.measured)
    output.print_json(document)


def _print_outcome(outcome: BenchOutcome) -> None:
    if outcome.answered:
        Console(width=output.width()).print(Group(*render_answers(outcome.answered)))
    if outcome.measured:
        _print(outcome.measured)


@contextmanager
def _progress_bar() -> Iterator[ShowStage]:
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        tasks: dict[str, TaskID] = {}

        def show(stage: str, finished: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(output.plain(stage), total=total)
            bar.update(tasks[stage], completed=finished)

        yield show


def _document(report: BenchReport) -> dict[str, Any]:
    if report.against is None:
        return asdict(report.result) | {"against": None, "differences": []}
    against = asdict(report.against) | {"recorded": report.why_recorded is not None}
    differences = [one._asdict() for one in tables.differences(report.result, report.against)]
    return asdict(report.result) | {"against": against, "differences": differences}


def _print(report: BenchReport) -> None:
    result = report.result
    against = report.against
    if against:
        _print_table(tables.side_by_side(result, against))
        names = tables.names(result, against)
        both = zip(names, (result, against), strict=True)
        lines = [f"{name}: {remark}" for name, one in both for remark in tables.remarks(one)]
        if diff := tables.command_diff(result, against):
            lines += [f"Only in {names[0]} (+), and only in {names[1]} (-):", *(f"  {line}" for line in diff)]
    else:
        click.echo(output.styled(result.label, bold=True))
        output.echo(output.plain("; ".join(f"{name}: {value}" for name, value in tables.conditions(result))))
        _print_table(tables.speed(result))
        _print_table(tables.sanity(result))
        lines = tables.remarks(result)
    if lines:
        click.echo()
    for line in lines:
        # A model's path may be longer than a line.
        wrapped = textwrap.wrap(output.plain(line), output.width(), subsequent_indent=" " * 6, break_on_hyphens=False)
        click.echo("\n".join(wrapped))


def _print_table(source: tables.TextTable) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for head in source.heads:
        table.add_column(Text(output.plain(head)), overflow="fold")
    for row in source.rows:
        table.add_row(*(Text(output.plain(cell)) for cell in row))
    if source.rows:
        Console(width=output.width()).print("", table)
