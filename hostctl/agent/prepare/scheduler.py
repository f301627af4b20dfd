"""Starting and following jobs. Each is a transient unit, which outlives SSH, so a later call can follow it too."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.handlers import handles
from hostctl.agent.messages.artifacts import Artifact, HubModel
from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.failure import Failure, FailureCode, describe_failures
from hostctl.agent.messages.jobs import Jobs, JobState
from hostctl.agent.messages.prepare import (
    FIND_UNMET,
    PREPARE,
    EventAuthor,
    HubAccess,
    JobSettings,
    PrepareReply,
    PrepareRequest,
    UnmetReply,
    UnmetRequest,
    job_failures,
)
from hostctl.agent.prepare.file_lock import file_lock
from hostctl.agent.prepare.job_files import JobFiles, JobOrder, job_unit, jobs_folder
from hostctl.agent.prepare.state import unmet_artifacts
from hostctl.agent.state.events import append_events, new_event
from hostctl.agent.state.install import install_agent
from hostctl.agent.system.mounts import unmounted
from hostctl.agent.system.programs import run_program

_POLL_S = 0.3
# A build must not slow the model that is serving, and is the first to go when memory runs out.
_UNIT_PROPERTIES = (
    "Nice=10",
    "CPUWeight=20",
    "IOWeight=20",
    "OOMScoreAdjust=1000",
    "EnvironmentFile=-/etc/environment",
)


@handles(FIND_UNMET)
def find_unmet(context: Context, request: UnmetRequest) -> UnmetReply:
    missing = tuple(file for file in request.files if not Path(file).exists())
    return UnmetReply(tuple(unmet_artifacts(context, request.artifacts)), missing)


@handles(PREPARE)
def prepare(context: Context, request: PrepareRequest) -> PrepareReply:
    """Return the status of every job once all have ended, `wait_s` has passed or the controller has gone."""
    deadline = context.clock.monotonic() + request.wait_s
    if request.start:
        _start_missing_jobs(context, request.artifacts, request.start)
    jobs: Jobs = {}
    under_way: Sequence[Artifact] = request.artifacts
    while True:
        jobs = jobs | _read_statuses(context, under_way)
        under_way = [artifact for artifact in under_way if jobs[artifact.id].state is JobState.RUNNING]
        if not under_way:
            if request.author:
                _record_outcomes(context, request.artifacts, jobs, request.author)
            return PrepareReply(jobs)
        controller_is_there = context.report(Progress(jobs=jobs))
        if not controller_is_there or context.clock.monotonic() > deadline:
            return PrepareReply(jobs)
        context.clock.sleep(_POLL_S)


def _start_missing_jobs(context: Context, artifacts: Sequence[Artifact], settings: JobSettings) -> None:
    if absent := unmounted(settings.mounts):
        summary = f"{absent[0]} is not mounted, so nothing was downloaded or built"
        raise Refused(Failure(summary, FailureCode.NOT_MOUNTED, hint="Mount it, and run this again"))
    with file_lock(jobs_folder(context.paths) / "start.lock"):
        running = _running_jobs(context, artifacts)
        unmet = unmet_artifacts(context, artifacts)
        for artifact in artifacts:
            if artifact.id in unmet and artifact.id not in running:
                # A build runs other people's code, so only a download is given the token.
                hub = settings.hub if isinstance(artifact.source, HubModel) else HubAccess()
                _start_job(context, JobOrder(artifact, hub))


def _start_job(context: Context, order: JobOrder) -> None:
    artifact = order.artifact
    worker = [sys.executable, "-I", str(install_agent(context.paths)), "prepare", artifact.id]
    options = [
        "--quiet",
        "--collect",
        f"--unit={job_unit(artifact.id)}",
        f"--description=hostctl: preparing {artifact.label}",
        "--setenv=HOME=/root",
        *(f"--property={setting}" for setting in _UNIT_PROPERTIES),
    ]
    files = JobFiles(context.paths, artifact.id)
    files.write_order(order)
    try:
        run_program(["systemd-run", *options, *worker])
    except AgentError:
        files.take_order()  # No job will read it, and it may hold the token.
        raise


def _running_jobs(context: Context, artifacts: Sequence[Artifact]) -> set[str]:
    """Return the ids of the artifacts whose units are running."""
    units = context.systemd.show([job_unit(artifact.id) for artifact in artifacts], ["ActiveState"])
    return {
        artifact.id
        for artifact in artifacts
        if units[job_unit(artifact.id)]["ActiveState"] not in ("inactive", "failed")
    }


def _read_statuses(context: Context, artifacts: Sequence[Artifact]) -> Jobs:
    """A job whose unit has ended is done if its artifact is there, whatever it last said."""
    running = _running_jobs(context, artifacts)
    unmet = unmet_artifacts(context, [artifact for artifact in artifacts if artifact.id not in running])
    jobs = {}
    for artifact in artifacts:
        status = JobFiles(context.paths, artifact.id).read_status()
        if artifact.id in running:
            jobs[artifact.id] = replace(status, state=JobState.RUNNING, failure=None)
        elif artifact.id in unmet:
            jobs[artifact.id] = replace(status, state=JobState.FAILED, failure=status.failure or _cut_off(artifact))
        else:
            jobs[artifact.id] = replace(status, state=JobState.DONE, failure=None)
    return jobs


def _cut_off(artifact: Artifact) -> Failure:
    return Failure(
        "its job was ended from outside: by hand, by a reboot or for lack of memory",
        FailureCode.CUT_OFF,
        hint=f"Run this again, or read `journalctl -u {job_unit(artifact.id)}` on the host",
    )


def _record_outcomes(context: Context, artifacts: Sequence[Artifact], jobs: Jobs, author: EventAuthor) -> None:
    """Write one event for each service. A deploy's success is left out, since its change will write its own."""
    events = []
    for service in dict.fromkeys(service for artifact in artifacts for service in artifact.services):
        own = [artifact for artifact in artifacts if service in artifact.services]
        event = new_event(context, action=author.action, by=author.by, outcome="done")
        event = event._replace(service=service, change=author.change)
        if failures := job_failures(own, jobs):
            events.append(event._replace(outcome="failed", error=describe_failures(failures), failure=failures[0]))
        elif author.action == "fetch":
            events.append(event._replace(changes=[artifact.label for artifact in own]))
    if events:
        append_events(context.paths, events)
