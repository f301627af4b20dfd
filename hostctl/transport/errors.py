"""How a call to a host can fail. No message names the host: the caller does."""

from hostctl.errors import HostctlError, Unreadable


class AgentFailed(HostctlError):
    """The host tried, and failed."""


class AgentRefused(AgentFailed):
    """The host changed nothing."""


class Unreachable(Unreadable):
    """No connection could be made, or the host stopped answering."""


class NeedsRoot(Unreadable):
    """The host was reached, but not as root, and nothing was run."""
