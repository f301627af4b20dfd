"""What a job's unit runs."""

import errno
import json
import os
from collections.abc import Callable

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import builds, images, models
from hostctl.agent.prepare.progress import Job, request_file
from hostctl.agent.protocol import Json

_WORK: dict[str, Callable[[Job, Json], None]] = {
    "pip": builds.build,
    "git": builds.build,
    "image": images.pull,
    "hub": models.fetch,
    "checksum": models.verify_in_place,
}


def run(arguments: list[str]) -> int:
    (name,) = arguments
    request = json.loads(request_file(name).read_bytes())
    request_file(name).unlink()
    os.umask(0o022)
    return work(Job(name, request.get("endpoint"), request.get("token")), request["need"])


def work(job: Job, need: Json) -> int:
    try:
        _WORK[need["kind"]](job, need)
    except AgentError as error:
        job.fail(str(error))
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        job.fail(f"{cause}. {'Make room' if full else 'Put that right on the host'}, and run this again.")
    except Exception as error:
        job.fail(f"a bug in hostctl, please report it: {type(error).__name__}: {error}")
    else:
        return 0
    return 1
