"""Failures on a host. The reply carries the message to the user, so it names the cause and the next step."""


class AgentError(Exception):
    """Something was tried, and failed."""

    kind = "failed"


class Refused(AgentError):
    """Nothing was changed."""

    kind = "refused"


class Unknown(AgentError):
    """Something could not be read, so the state or the outcome is not known."""

    kind = "unknown"
