"""Failures on a host. They reach the controller as data, and the class says what is known of the host afterwards."""

from hostctl.agent.messages.failure import Failure, describe_failures


class AgentError(Exception):
    """Something was tried, and failed. A plain string stands for a Failure with that summary."""

    kind = "failed"

    def __init__(self, *failures: Failure | str) -> None:
        self.failures = tuple(Failure(each) if isinstance(each, str) else each for each in failures)
        super().__init__(describe_failures(self.failures))


class Refused(AgentError):
    """Nothing was changed."""

    kind = "refused"


class Unknown(AgentError):
    """Something could not be read, so the state or the outcome is not known."""

    kind = "unknown"
