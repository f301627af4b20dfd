"""Calling the agent on this machine as this user, without sudo."""

import json
import os
import select
import signal
from typing import NoReturn

from hostctl.agent.main import answer
from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.agent.messages.codec import decode, encode
from hostctl.agent.protocol import Envelope, Response
from hostctl.errors import Unreadable
from hostctl.transport.base import TIMEOUT_S
from hostctl.transport.wire import unpack_reply


def ask_here(call: Call[RequestType, ReplyType], request: RequestType) -> ReplyType:
    """Make a call in a child process, so that a GPU driver that prints, crashes or hangs does so there."""
    reading, writing = os.pipe()
    # It forks, since starting a second Python would make a local `status` slower than the usual GPU monitors.
    child = os.fork()
    if child == 0:
        _answer_and_exit(Envelope(call.name, call.module, encode(request)), writing)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        readable, _, _ = select.select([pipe], [], [], TIMEOUT_S)
        if not readable:
            os.kill(child, signal.SIGKILL)
            raise Unreadable(f"this machine could not be read within {TIMEOUT_S:g} s. See `dmesg`.")
        line = pipe.readline()
    if not line:
        raise Unreadable("the GPU driver crashed while it was being read. See `dmesg`.")
    return unpack_reply(call, decode(Response, json.loads(line)))


def _answer_and_exit(envelope: Envelope, descriptor: int) -> NoReturn:
    try:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        with os.fdopen(descriptor, "w") as pipe:
            print(json.dumps(encode(answer(envelope))), file=pipe)
    finally:
        os._exit(0)
