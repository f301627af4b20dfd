"""Failures that a user can act on. Each message names the cause and the next step."""

from enum import IntEnum

from hostctl.agent.messages.failure import Failure


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    INVALID = 2
    UNKNOWN = 3


class HostctlError(Exception):
    """Refused or failed."""

    exit_code = Exit.FAILED
    failures: tuple[Failure, ...] = ()
    """The causes as data, where a host gave them."""


class InvalidInput(HostctlError):
    """Bad usage, or an invalid inventory."""

    exit_code = Exit.INVALID


class Unreadable(HostctlError):
    """A host or a driver could not be read, or an outcome is unknown."""

    exit_code = Exit.UNKNOWN
