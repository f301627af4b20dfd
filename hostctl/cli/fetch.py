import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from hostctl import output
from hostctl.agent.protocol import Json
from hostctl.cli import options
from hostctl.deploy.fetch import HostFetch, plan_fetch, run_fetch, services_named
from hostctl.deploy.plan.artifacts import action_of
from hostctl.deploy.prepare import Jobs, Narrator, failures_of, progress_of, warnings_of
from hostctl.errors import Exit
from hostctl.history.collect import keep_wiki
from hostctl.inventory.reading.load import load_fleet_with_secrets

OnProgress = Callable[[HostFetch, Jobs], None]


@click.command()
@click.argument("references", metavar="SERVICE...", nargs=-1, required=True, shell_complete=options.complete_services)
@options.dry_run
@options.yes
@options.as_json
def command(references: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Install a service's runtime and model, and start nothing."""
    fleet = load_fleet_with_secrets(options.access())
    services = services_named(fleet, references)
    fetches = plan_fetch(fleet, services)
    for fetch in fetches:
        for need in fetch.unmet:
            click.echo(
                output.plain(f"{fetch.host.name}: {need['label']}: {action_of(need)}"), err=as_json or not dry_run
            )
    if not dry_run:
        _run(fetches)
        if changed := [fetch.host.name for fetch in fetches if fetch.jobs]:
            for warning in keep_wiki(fleet, changed):
                output.warn(warning)
    status = max((_report_trouble(fetch) for fetch in fetches), default=Exit.DONE)
    if as_json:
        output.print_json({"hosts": [_document(fetch) for fetch in fetches]})
    else:
        for service in services:
            own = [fetch for fetch in fetches if fetch.host.name == service.host]
            states = {f.state_of(need) for f in own for need in f.needs if service.name in need["services"]}
            if states <= {"present", "done"}:
                click.echo(f"{service.label}: {'fetched' if 'done' in states else 'nothing to fetch'}")
    sys.exit(status)


def _run(fetches: list[HostFetch]) -> None:
    try:
        with (_bars if sys.stderr.isatty() else _lines)(fetches) as on_progress:
            run_fetch(fetches, on_progress)
    except KeyboardInterrupt:
        output.say("The work goes on there. Run this again to follow it; to end it, run on the host:")
        output.say("  sudo systemctl stop 'hostctl-prepare-*'")
        sys.exit(Exit.UNKNOWN)


@contextmanager
def _lines(fetches: list[HostFetch]) -> Iterator[OnProgress]:
    narrators = {fetch.host.name: Narrator(fetch.unmet) for fetch in fetches}

    def show(fetch: HostFetch, jobs: Jobs) -> None:
        for line in narrators[fetch.host.name].news(jobs):
            output.say(f"{fetch.host.name}: {line}")

    yield show


@contextmanager
def _bars(fetches: list[HostFetch]) -> Iterator[OnProgress]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
    from rich.table import Column

    rest = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    name, now = (
        TextColumn("{task.description}", markup=False),
        TextColumn("{task.fields[now]}", markup=False, table_column=rest),
    )
    columns = (name, BarColumn(12), TimeRemainingColumn(compact=True), now)
    console = Console(stderr=True)
    console.width -= len("^C ")  # On a full line the terminal's echo would wrap, and leave a bar behind.
    with Progress(*columns, console=console, transient=True, expand=True, refresh_per_second=4) as bars:
        tasks = {
            (fetch.host.name, need["id"]): bars.add_task(f"{fetch.host.name}: {need['label']}", total=None, now="")
            for fetch in fetches
            for need in fetch.unmet
        }

        def show(fetch: HostFetch, jobs: Jobs) -> None:
            for name, job in jobs.items():
                done, total = (1, 1) if job["state"] == "done" else (job.get("done"), job.get("total"))
                now = output.plain(progress_of(job))
                bars.update(tasks[fetch.host.name, name], completed=done, total=total, now=now)

        yield show


def _report_trouble(fetch: HostFetch) -> Exit:
    if fetch.error:
        output.error(f"{fetch.host.name}: {fetch.error}")
        return fetch.error.exit_code
    attempted = [need for need in fetch.unmet if need["id"] in fetch.jobs]
    for warning in warnings_of(attempted, fetch.jobs):
        output.warn(f"{fetch.host.name}: {warning}")
    failures = failures_of(attempted, fetch.jobs)
    for failure in failures:
        output.error(f"{fetch.host.name}: {failure}")
    return Exit.FAILED if failures else Exit.DONE


def _document(fetch: HostFetch) -> Json:
    def item(need: Json) -> Json:
        error = fetch.jobs.get(need["id"], {}).get("error") if fetch.state_of(need) == "failed" else None
        what = {"kind": need["part"], "name": need["name"], "services": need["services"]}
        return {**what, "state": fetch.state_of(need), "error": error}

    error = str(fetch.error) if fetch.error else None
    return {"name": fetch.host.name, "error": error, "items": [item(need) for need in fetch.needs]}
