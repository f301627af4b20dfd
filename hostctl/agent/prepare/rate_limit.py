"""Waiting for as long as the hub asks, once it has had too many requests from this address."""

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare.hub import RateLimited
from hostctl.agent.prepare.job import Job

# The hub counts requests in windows of five minutes.
PATIENCE_S = 1800
_USUAL_WAIT_S = 30


class RateLimitWaits:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._waited_s = 0

    def wait(self, limit: RateLimited) -> None:
        """Sleep until the limit is lifted. Raise AgentError if all the waits together would be too long."""
        seconds = _USUAL_WAIT_S if limit.reset_s is None else limit.reset_s + 1
        self._waited_s += seconds
        if self._waited_s > PATIENCE_S:
            raise AgentError(
                f"{limit}, and its limit lasts over {PATIENCE_S // 60} minutes. "
                "Run this again later. With hostctl_hf_token, the limit is higher."
            )
        self._job.begin_step(f"waiting {seconds} s, since {limit}")
        self._job.clock.sleep(seconds)
