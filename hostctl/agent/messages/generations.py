"""A service as it was at an earlier commit."""

from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call, Nothing
from hostctl.agent.messages.service import ServiceRecord, State


@frozen(kw_only=True)
class Generation:
    number: int
    """That of the host's commit, so the services of one switch share it."""
    record: ServiceRecord
    """It has the resolved inventory entry, and refers to no secret."""

    # These are None for what was committed before the service had any generation.
    change: str | None = None
    action: str | None = None
    by: str | None = None
    time: str | None = None

    # An update in place makes no generation, so the one before this may not say what the change found.
    state_before: State | None = None
    entry_before: dict[str, Any] | None = None


@frozen
class Inheritance:
    service: str
    generations: tuple[Generation, ...]
    """Those that it had under another name, or on another host."""


INHERIT = Call("inherit", "transaction.inherit", Inheritance, Nothing)
