"""The lines that cross between the controller and the agent.

The controller sends each `Envelope` as a line of JSON. The agent sends back `Response`s, on marked lines, since login
scripts and drivers write to stdout too.
"""

import json
import sys
from typing import Any, NamedTuple

from hostctl.agent.messages.call import Progress
from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.failure import Failure

MARK = "@@hostctl"
VERSION = 2

Json = dict[str, Any]


class Envelope(NamedTuple):
    call: str
    module: str
    request: Any
    """The call's request, encoded."""
    is_last: bool = True
    """Whether the agent ends after this call, or waits for another."""


class CallError(NamedTuple):
    kind: str
    """The `kind` of the AgentError: failed, refused or unknown."""
    failures: tuple[Failure, ...]


class Response(NamedTuple):
    """Any number with `progress`, and then one with the `reply` or the `error`."""

    progress: Progress | None = None
    reply: Any = None
    error: CallError | None = None


def send(response: Response) -> bool:
    """Write one marked line, and return whether the controller is still there to read it."""
    try:
        sys.stdout.write(f"\n{MARK} {VERSION} {json.dumps(encode(response))}\n")
        sys.stdout.flush()
    except OSError:
        return False
    return True
