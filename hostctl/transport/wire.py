"""The controller's end of the agent's protocol: a call as bytes, and lines of output as a reply."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from hostctl.agent.messages.call import Call, Progress, ReplyType, RequestType
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.messages.failure import describe_failures
from hostctl.agent.protocol import MARK, VERSION, Envelope, Response
from hostctl.errors import HostctlError, Unreadable
from hostctl.transport.errors import AgentFailed, AgentRefused

OnProgress = Callable[[Progress], None]
_ERRORS: dict[str, type[HostctlError]] = {"failed": AgentFailed, "refused": AgentRefused, "unknown": Unreadable}


def ignore_progress(progress: Progress) -> None:
    pass


def request_line(call: Call[RequestType, Any], request: RequestType, *, is_last: bool = True) -> bytes:
    """Return what goes to the agent's stdin. A request may hold secrets, so it never travels as an argument."""
    envelope = Envelope(call.name, call.module, encode(request), is_last)
    return json.dumps(envelope._asdict()).encode() + b"\n"


def final_response(lines: Iterable[str], on_progress: OnProgress = ignore_progress) -> Response | None:
    """Read up to the response that ends a call, and return it. Return None if the lines end first."""
    for line in lines:
        response = _parse_line(line)
        if response is None:
            continue
        if response.progress is None:
            return response
        on_progress(response.progress)
    return None


def unpack_reply(call: Call[Any, ReplyType], response: Response) -> ReplyType:
    """Return the reply, or raise the host's error as AgentRefused, AgentFailed or Unreadable."""
    if response.error:
        error = _ERRORS[response.error.kind](describe_failures(response.error.failures))
        error.failures = response.error.failures
        raise error
    return decode(call.reply, response.reply)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def _parse_line(line: str) -> Response | None:
    """Return the response on a marked line, and None for any other line."""
    mark, _, rest = line.partition(" ")
    version, _, body = rest.partition(" ")
    if mark != MARK or not version.isdigit():
        return None
    if int(version) != VERSION:
        raise Unreadable(f"the host replied in version {version} of hostctl's protocol, not {VERSION}")
    try:
        return decode(Response, json.loads(body))
    except ValueError:
        raise Unreadable("the host's reply was cut short, so the outcome is unknown") from None
