"""How far a host is with building, pulling, downloading or verifying one artifact."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import StrEnum
from hostctl.agent.messages.failure import Failure


class JobState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


@frozen(kw_only=True)
class JobStatus:
    state: JobState = JobState.RUNNING
    step: str = "starting"
    done_bytes: int | None = None
    total_bytes: int | None = None
    detail: str | None = None
    """The last line that the step's program printed."""
    warnings: tuple[str, ...] = ()
    failure: Failure | None = None


Jobs = dict[str, JobStatus]  # By the artifact's id.
