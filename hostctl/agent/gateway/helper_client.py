"""Asking the root helper to wake or idle a service. It is all that the gateway can do to its host."""

import asyncio
import json
from contextlib import closing, suppress
from pathlib import Path

from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.helper import HelperReply, HelperRequest

_LONGEST_REPLY = 1 << 20


async def ask_helper(socket_path: Path, request: HelperRequest) -> HelperReply:
    """Wait for as long as the helper takes. One that ends without a reply is asked once more, which repeats no load."""
    for _ in range(2):
        with suppress(OSError, ValueError):
            return await _ask_once(socket_path, request)
    summary = f"hostctl's helper did not answer a request to {request.action} it"
    hint = "Unless its host is shutting down, see `journalctl -u 'hostctl-helper@*'` there, or run `hostctl deploy`"
    return HelperReply(failure=Failure(summary, FailureCode.UNREACHABLE, hint=hint))


async def _ask_once(socket_path: Path, request: HelperRequest) -> HelperReply:
    reader, writer = await asyncio.open_unix_connection(socket_path, limit=_LONGEST_REPLY)
    with closing(writer):
        writer.write(json.dumps(encode(request)).encode() + b"\n")
        return decode(HelperReply, json.loads(await reader.readline()))
