"""What the controller can ask of a host. Each `Call` is defined beside its request and its reply."""

from dataclasses import field
from typing import Generic, TypeVar

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.jobs import Jobs

RequestType = TypeVar("RequestType")
ReplyType = TypeVar("ReplyType")


@frozen
class Call(Generic[RequestType, ReplyType]):
    name: str
    module: str
    """The module below `hostctl.agent` that has the function marked `@handles` for this call."""
    request: type[RequestType]
    reply: type[ReplyType]


@frozen
class Nothing:
    """The request or the reply of a call that needs none."""


@frozen
class Progress:
    """Sent while a call is still running. An empty one only shows that the host is alive."""

    lines: tuple[str, ...] = ()
    finished: int = 0
    """How many more parts of the work have ended since the last report."""
    jobs: Jobs = field(default_factory=dict)
    """How far the builds and downloads have come."""
