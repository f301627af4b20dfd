"""Calling the agent on this machine as this user, without sudo."""

import sys
from contextlib import closing

from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.errors import Unreadable
from hostctl.transport import wire
from hostctl.transport.base import TIMEOUT_S
from hostctl.transport.process import AgentProcess

_AGENT = [sys.executable, "-P", "-c", "from hostctl.agent.main import serve; serve()"]


def ask_here(call: Call[RequestType, ReplyType], request: RequestType) -> ReplyType:
    """Make a call in a child process, so that a GPU driver that prints, crashes or hangs does so there."""
    with closing(AgentProcess(_AGENT)) as agent:
        line = wire.request_line(call, request)
        response = agent.exchange(line, is_last=True, timeout=TIMEOUT_S, on_progress=wire.ignore_progress)
        if response is None and agent.wait() < 0:
            raise Unreadable("the GPU driver crashed while it was being read. See `dmesg`.")
        if response is None:
            raise Unreadable(f"this machine could not be read: {wire.last_line(agent.complaints)}")
    return wire.unpack_reply(call, response)
