"""The calls that get artifacts onto a host."""

from collections.abc import Sequence
from dataclasses import field, replace

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.jobs import Jobs


@frozen
class UnmetRequest:
    artifacts: tuple[Artifact, ...]
    files: tuple[str, ...] = ()
    """What must be on the host already, since it cannot be fetched."""


@frozen
class UnmetReply:
    ids: tuple[str, ...]
    missing_files: tuple[str, ...] = ()


@frozen(kw_only=True)
class HubAccess:
    endpoint: str | None = None
    token: str | None = field(default=None, repr=False)


@frozen(kw_only=True)
class JobSettings:
    """The host's settings that starting a job depends on."""

    mounts: tuple[str, ...] = ()
    hub: HubAccess = HubAccess()


@frozen(kw_only=True)
class EventAuthor:
    """Who asked for the work, for the host's history."""

    action: str
    by: str
    change: str | None = None


@frozen(kw_only=True)
class PrepareRequest:
    artifacts: tuple[Artifact, ...]
    start: JobSettings | None
    """With it, the host starts the jobs that are neither done nor running. Without it, the call only follows them."""
    wait_s: float
    """The longest that the call waits for the jobs to end."""
    author: EventAuthor | None
    """With one, the host puts the outcome in its history."""


@frozen
class PrepareReply:
    jobs: Jobs


def job_failures(artifacts: Sequence[Artifact], jobs: Jobs) -> list[Failure]:
    """Return the failure of each job that failed, with its artifact's label in front."""
    failures = []
    for artifact in artifacts:
        if failure := jobs[artifact.id].failure:
            failures.append(replace(failure, summary=f"{artifact.label}: {failure.summary}"))
    return failures


def job_warnings(artifacts: Sequence[Artifact], jobs: Jobs) -> list[str]:
    return [f"{artifact.label}: {warning}" for artifact in artifacts for warning in jobs[artifact.id].warnings]


FIND_UNMET = Call("find-unmet", "prepare.scheduler", UnmetRequest, UnmetReply)
PREPARE = Call("prepare", "prepare.scheduler", PrepareRequest, PrepareReply)
