import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from hostctl import output
from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.codec import Json
from hostctl.agent.messages.jobs import Jobs, JobState
from hostctl.cli import options
from hostctl.deploy.fetch import (
    FetchState,
    HostFetch,
    OnJobProgress,
    PathModel,
    plan_fetch,
    run_fetch,
    select_services,
    service_states,
)
from hostctl.deploy.plan.artifacts import describe_work
from hostctl.deploy.prepare import JobLog, describe_job
from hostctl.errors import Exit
from hostctl.history.collect import update_wiki
from hostctl.inventory.model.fleet import Service
from hostctl.inventory.reading.load import load_fleet_with_secrets


@click.command()
@click.argument("references", metavar="SERVICE...", nargs=-1, required=True, shell_complete=options.complete_services)
@options.dry_run
@options.yes
@options.as_json
def command(references: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Install a service's runtime and model, and start nothing.

    A deploy does this by itself. Fetch ahead of time to make a later switch quick.
    """
    fleet = load_fleet_with_secrets(options.inventory_options())
    services = select_services(fleet, references)
    fetches = plan_fetch(fleet, services)
    # The plan is the result only of a dry run, and otherwise belongs with the progress.
    _print_plan(fetches, to_stderr=as_json or not dry_run)
    if not dry_run:
        _run_with_progress(fetches)
        if changed_hosts := [fetch.host.name for fetch in fetches if fetch.jobs]:
            for warning in update_wiki(fleet, changed_hosts):
                output.warn(warning)
    for fetch in fetches:
        _print_problems(fetch)
    if as_json:
        output.print_json({"hosts": [_host_json(fetch) for fetch in fetches]})
    else:
        _print_ready_services(fetches, services)
    sys.exit(max((fetch.exit_code for fetch in fetches), default=Exit.DONE))


def _print_plan(fetches: list[HostFetch], *, to_stderr: bool) -> None:
    for fetch in fetches:
        for artifact in fetch.unmet:
            output.echo(output.plain(f"{fetch.host.name}: {artifact.label}: {describe_work(artifact)}"), err=to_stderr)


def _run_with_progress(fetches: list[HostFetch]) -> None:
    display = _progress_bars if sys.stderr.isatty() else _progress_lines
    try:
        with display(fetches) as on_progress:
            run_fetch(fetches, on_progress)
    except KeyboardInterrupt:
        output.say("The work goes on there. Run this again to follow it; to end it, run on the host:")
        output.say("  sudo systemctl stop 'hostctl-prepare-*'")
        sys.exit(Exit.UNKNOWN)


@contextmanager
def _progress_lines(fetches: list[HostFetch]) -> Iterator[OnJobProgress]:
    logs = {fetch.host.name: JobLog(fetch.unmet) for fetch in fetches}

    def show(fetch: HostFetch, jobs: Jobs) -> None:
        for line in logs[fetch.host.name].new_lines(jobs):
            output.say(f"{fetch.host.name}: {line}")

    yield show


@contextmanager
def _progress_bars(fetches: list[HostFetch]) -> Iterator[OnJobProgress]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
    from rich.table import Column

    rest_of_line = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(12),
        TimeRemainingColumn(compact=True),
        TextColumn("{task.fields[step]}", markup=False, table_column=rest_of_line),
    )
    console = Console(stderr=True)
    console.width -= len("^C ")  # On a full line the terminal's echo would wrap, and leave a bar behind.
    with Progress(*columns, console=console, transient=True, expand=True, refresh_per_second=4) as bars:
        tasks = {
            (fetch.host.name, artifact.id): bars.add_task(f"{fetch.host.name}: {artifact.label}", total=None, step="")
            for fetch in fetches
            for artifact in fetch.unmet
        }

        def show(fetch: HostFetch, jobs: Jobs) -> None:
            for artifact_id, job in jobs.items():
                task = tasks[fetch.host.name, artifact_id]
                step = output.plain(describe_job(job))
                if job.state is JobState.DONE:
                    bars.update(task, completed=1, total=1, step=step)
                else:
                    bars.update(task, completed=job.done_bytes, total=job.total_bytes, step=step)

        yield show


def _print_problems(fetch: HostFetch) -> None:
    if fetch.error:
        output.error(f"{fetch.host.name}: {fetch.error}")
    for warning in fetch.warnings:
        output.warn(f"{fetch.host.name}: {warning}")
    for failure in fetch.failures:
        output.error(f"{fetch.host.name}: {failure.describe()}")


def _print_ready_services(fetches: list[HostFetch], services: list[Service]) -> None:
    for service in services:
        states = service_states(fetches, service)
        if states <= {FetchState.PRESENT}:
            output.echo(f"{service.label}: nothing to fetch")
        elif states <= {FetchState.PRESENT, FetchState.DONE}:
            output.echo(f"{service.label}: fetched")


def _host_json(fetch: HostFetch) -> Json:
    return {
        "name": fetch.host.name,
        "error": str(fetch.error) if fetch.error else None,
        "items": [
            *(_artifact_json(fetch, artifact) for artifact in fetch.artifacts),
            *map(_missing_model_json, fetch.missing_models),
        ],
    }


def _missing_model_json(model: PathModel) -> Json:
    return {
        "kind": "model",
        "name": model.name,
        "services": list(model.services),
        "state": FetchState.FAILED.value,
        "error": model.absence.describe(),
    }


def _artifact_json(fetch: HostFetch, artifact: Artifact) -> Json:
    job = fetch.jobs.get(artifact.id)
    return {
        "kind": artifact.category,
        "name": artifact.name,
        "services": list(artifact.services),
        "state": fetch.state(artifact).value,
        "error": job.failure.describe() if job and job.failure else None,
    }
