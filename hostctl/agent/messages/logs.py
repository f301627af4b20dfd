"""Reading a service's journal. The lines come as progress."""

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.call import Call, Nothing


@frozen(kw_only=True)
class LogsRequest:
    service: str
    lines: int
    follow: bool


LOGS = Call("logs", "services.logs", LogsRequest, Nothing)
