"""Having one host get the runtimes and models that it lacks. The host does the work, and this follows it."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hostctl.agent.messages.artifacts import Artifact, HubModel
from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.failure import describe_failures
from hostctl.agent.messages.jobs import Jobs, JobState, JobStatus
from hostctl.agent.messages.prepare import (
    EventAuthor,
    HubAccess,
    JobSettings,
    PrepareReply,
    PrepareRequest,
    job_failures,
    job_warnings,
)
from hostctl.agent.prepare.formatting import size_in_words
from hostctl.errors import HostctlError, Unreadable
from hostctl.inventory.model.fleet import Host
from hostctl.transport.errors import Unreachable

SendPrepare = Callable[[PrepareRequest, Callable[[Progress], None]], PrepareReply]
"""Makes the PREPARE call on one host as root, and hands any progress to its second argument."""

RECONNECT_FOR_S = 120.0
_RECONNECT_EVERY_S = 2
_LINK_IS_DOWN = JobStatus(step="the link is down; trying again")
_REMIND_EVERY_S = 10
_FIRST_CALL_S = 1
# Ansible's connections hand over a command's output only at its end, so a longer call would hide the progress.
_DEPLOY_CALL_S = 5


def prepare_host(
    host: Host,
    artifacts: Sequence[Artifact],
    send: SendPrepare,
    say: Callable[[str], None],
    *,
    author: EventAuthor | None = None,
) -> list[str]:
    """Get the artifacts onto the host for a deploy, and return the warnings.

    If any job fails, it raises one HostctlError with every failure. With an `author`, the host also puts the failures
    in its history.
    """
    log = JobLog(artifacts)

    def log_progress(jobs: Jobs) -> None:
        for line in log.new_lines(jobs):
            say(line)

    jobs = run_jobs(host, artifacts, send, log_progress, author=author, wait_s=_DEPLOY_CALL_S)
    if failures := job_failures(artifacts, jobs):
        error = HostctlError(describe_failures(failures))
        error.failures = tuple(failures)
        raise error
    return job_warnings(artifacts, jobs)


def run_jobs(
    host: Host,
    artifacts: Sequence[Artifact],
    send: SendPrepare,
    on_progress: Callable[[Jobs], None],
    *,
    author: EventAuthor | None,
    wait_s: float,
) -> Jobs:
    """Start a job for each artifact that the host lacks, and return their statuses once all have ended.

    One call lasts up to `wait_s`, and a link that drops is tried again.
    """
    settings = _job_settings(host, artifacts)
    # The first call is short, so that progress shows at once.
    start = PrepareRequest(artifacts=tuple(artifacts), start=settings, wait_s=_FIRST_CALL_S, author=author)
    follow = replace(start, start=None, wait_s=wait_s)
    jobs = _send_with_retries(send, start, on_progress)
    on_progress(jobs)
    while any(job.state is JobState.RUNNING for job in jobs.values()):
        jobs = _send_with_retries(send, follow, on_progress)
        on_progress(jobs)
    return jobs


def _job_settings(host: Host, artifacts: Sequence[Artifact]) -> JobSettings:
    """The token is decrypted and sent only when there is something to download."""
    token = None
    if host.settings.hf_token and any(isinstance(artifact.source, HubModel) for artifact in artifacts):
        token = host.settings.hf_token.reveal()
    hub = HubAccess(endpoint=host.settings.hf_endpoint, token=token)
    return JobSettings(mounts=tuple(host.settings.mounts), hub=hub)


def _send_with_retries(send: SendPrepare, request: PrepareRequest, on_progress: Callable[[Jobs], None]) -> Jobs:
    lost_at = None
    while True:
        try:
            return send(request, lambda progress: on_progress(progress.jobs)).jobs
        except Unreadable as error:
            if request.start and not isinstance(error, Unreachable):
                raise  # The host answered, and cannot do the work.
            if lost_at is None:
                lost_at = time.monotonic()
            if time.monotonic() - lost_at >= RECONNECT_FOR_S:
                raise Unreadable(f"{error} What has begun goes on there; run this again to follow it.") from None
        on_progress({artifact.id: _LINK_IS_DOWN for artifact in request.artifacts})
        time.sleep(_RECONNECT_EVERY_S)


def describe_job(job: JobStatus) -> str:
    if job.state is not JobState.RUNNING:
        return str(job.state)
    if job.total_bytes:
        return f"{job.step}: {size_in_words(job.done_bytes or 0)} of {size_in_words(job.total_bytes)}"
    if job.detail:
        return f"{job.step}: {job.detail}"
    return job.step


class JobLog:
    """Progress as lines for a log: one for each new step of a job, and one now and then while a long step moves."""

    def __init__(self, artifacts: Sequence[Artifact]) -> None:
        self._labels = {artifact.id: artifact.label for artifact in artifacts}
        self._logged = {artifact.id: JobStatus() for artifact in artifacts}
        self._logged_at = {artifact.id: time.monotonic() for artifact in artifacts}

    def new_lines(self, jobs: Jobs) -> Iterator[str]:
        for artifact_id, job in jobs.items():
            logged = self._logged[artifact_id]
            has_moved_on = (job.state, job.step) != (logged.state, logged.step)
            quiet_s = time.monotonic() - self._logged_at[artifact_id]
            has_news = describe_job(job) != describe_job(logged)
            if has_moved_on or (has_news and quiet_s > _REMIND_EVERY_S):
                self._logged[artifact_id] = job
                self._logged_at[artifact_id] = time.monotonic()
                yield f"{self._labels[artifact_id]}: {describe_job(job)}"
