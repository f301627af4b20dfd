"""What the gateway may ask of root. Each connection to the helper's socket carries one line of JSON each way."""

from typing import Literal

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.failure import Failure


@frozen
class HelperRequest:
    action: Literal["wake", "idle"]
    service: str


@frozen(kw_only=True)
class HelperReply:
    """With no `failure` and nothing `busy`, the service is now proved and running (wake), or stopped (idle)."""

    failure: Failure | None = None
    busy: tuple[str, ...] = ()
    """The services that would have had to stop, and are answering. The gateway asks again later."""
    stopped: tuple[str, ...] = ()
    """The services that this request stopped."""
