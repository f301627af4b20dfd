"""What a job's unit runs."""

import errno
import os

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.artifacts import ContainerImage, GitBuild, HubModel, LocalModel, PipBuild
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.prepare.builds import build_runtime
from hostctl.agent.prepare.hub_models import fetch_hub_model
from hostctl.agent.prepare.images import pull_image
from hostctl.agent.prepare.job import Job
from hostctl.agent.prepare.job_files import JobFiles, JobOrder
from hostctl.agent.prepare.local_models import verify_local_model


def run(context: Context, arguments: list[str]) -> int:
    """Prepare the artifact whose id is the one argument, and return the unit's exit status."""
    (artifact_id,) = arguments
    order = JobFiles(context.paths, artifact_id).take_order()
    os.umask(0o022)  # The service's user must be able to read what is made here.
    job = Job(context, artifact_id)
    try:
        _prepare(job, order)
    except AgentError as error:
        job.fail(error.failures[0])
    except OSError as error:
        job.fail(_explain_os_error(error))
    except Exception as error:
        job.fail(Failure(f"a bug in hostctl, please report it: {type(error).__name__}: {error}"))
    else:
        return 0
    return 1


def _prepare(job: Job, order: JobOrder) -> None:
    artifact = order.artifact
    match artifact.source:
        case PipBuild() | GitBuild() as build:
            build_runtime(job, build)
        case ContainerImage() as image:
            pull_image(job, image)
        case HubModel() as model:
            fetch_hub_model(job, artifact, model, order.hub)
        case LocalModel() as model:
            verify_local_model(job, artifact.id, model)


def _explain_os_error(error: OSError) -> Failure:
    cause = error.strerror or str(error)
    if error.filename:
        cause = f"{error.filename}: {cause}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Failure(cause, FailureCode.DISK_FULL, hint="Make room, and run this again")
    return Failure(cause, hint="Put that right on the host, and run this again")
