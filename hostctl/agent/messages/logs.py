"""Reading a service's journal. The lines come as progress."""

from dataclasses import dataclass

from hostctl.agent.messages.call import Call, Nothing


@dataclass(frozen=True, kw_only=True)
class LogsRequest:
    service: str
    lines: int
    follow: bool


LOGS = Call("logs", "services.logs", LogsRequest, Nothing)
