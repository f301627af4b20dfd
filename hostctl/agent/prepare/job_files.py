"""The unit that runs a job, and the two files in /run through which the job and its followers talk."""

import json
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.artifacts import Artifact
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.jobs import JobStatus
from hostctl.agent.messages.prepare import HubAccess
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.files import write_atomically


@frozen
class JobOrder:
    """What a job is to do. It goes through a private file and not the unit's arguments, since it may hold a token."""

    artifact: Artifact
    hub: HubAccess


def job_unit(artifact_id: str) -> str:
    return f"hostctl-prepare-{artifact_id}.service"


def jobs_folder(paths: Paths) -> Path:
    return paths.run / "prepare"


class JobFiles:
    def __init__(self, paths: Paths, artifact_id: str) -> None:
        self._order = jobs_folder(paths) / f"{artifact_id}.request"
        self._status = jobs_folder(paths) / f"{artifact_id}.json"

    def write_order(self, order: JobOrder) -> None:
        """Leave the order for a new job, and forget what any earlier job said."""
        self._status.unlink(missing_ok=True)
        write_atomically(self._order, json.dumps(encode(order)), mode=0o600)

    def take_order(self) -> JobOrder:
        """Return the order, and delete its file."""
        order = decode(JobOrder, json.loads(self._order.read_bytes()))
        self._order.unlink()
        return order

    def write_status(self, status: JobStatus) -> None:
        draft = self._status.with_suffix(".draft")
        draft.write_text(json.dumps(encode(status)))
        draft.replace(self._status)

    def read_status(self) -> JobStatus:
        """Return what the job last said of itself. Only its unit and its artifact can tell whether it has ended."""
        try:
            return decode(JobStatus, json.loads(self._status.read_bytes()))
        except FileNotFoundError:
            return JobStatus()
