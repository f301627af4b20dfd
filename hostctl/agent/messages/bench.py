"""The calls of `hostctl bench`: what a service is running as, and how long its replies take."""

from dataclasses import field
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call
from hostctl.agent.messages.collect import CardFacts
from hostctl.agent.messages.service import Manifest

ChatBody = dict[str, Any]
"""The JSON body of a request to /v1/chat/completions."""


@frozen
class BenchTarget:
    """A service as the inventory has it. The host goes by its own record where it has one."""

    manifest: Manifest
    api_key: str | None = field(repr=False)


@frozen(kw_only=True)
class RunningService:
    invocation_id: str
    """It changes at each start."""
    revision: str | None
    argv: list[str]
    """A hand-written unit's may hold a key, which the controller masks before anything is shown or kept."""
    env: dict[str, str]
    gpus: tuple[CardFacts, ...]
    served_names: tuple[str, ...]
    in_flight: int | None


@frozen
class TargetState:
    active_state: str
    """systemd's ActiveState."""
    running: RunningService | None = None


@frozen(kw_only=True)
class TimedReply:
    """A whole streamed reply. Times are seconds on the host's monotonic clock, and counts are the server's own."""

    sent_at: float
    first_token_at: float
    last_token_at: float
    chunks: int
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    content: str
    cut_off: bool
    build: str | None


@frozen
class FailedReply:
    error: str
    status: int | None = None
    """The HTTP status, if there was one."""


ChatReply = TimedReply | FailedReply


@frozen
class TimingRequest:
    target: BenchTarget
    batches: list[list[ChatBody]]
    """They are sent in turn, and the bodies of one batch go at once."""


@frozen
class Timings:
    batches: list[list[ChatReply]]


DESCRIBE_TARGET = Call("describe-target", "bench.target", BenchTarget, TargetState)
WAKE_TARGET = Call("wake-target", "bench.target", BenchTarget, TargetState)
TIME_REQUESTS = Call("time-requests", "bench.client", TimingRequest, Timings)
