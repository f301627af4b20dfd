"""How a call to a host can fail. No message names the host: the caller does."""

from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.errors import HostctlError, Unreadable


class AgentFailed(HostctlError):
    """The host tried, and failed."""


class AgentRefused(AgentFailed):
    """The host changed nothing."""


class AgentNotRun(Unreadable):
    """The call got no answer from an agent, for a cause that the user can remove."""

    code = FailureCode.ACCESS

    def __init__(self, cause: str, hint: str | None = None) -> None:
        """`hint` is the next step, as a sentence without its full stop."""
        failure = Failure(cause, self.code, hint=hint)
        super().__init__(f"{failure.message}." if hint else cause)
        self.failures = (failure,)


class Unreachable(AgentNotRun):
    """No connection could be made, or the host stopped answering."""

    code = FailureCode.UNREACHABLE


class NeedsRoot(AgentNotRun):
    """The host was reached, but not as root, and nothing was run."""
