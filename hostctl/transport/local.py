"""Calling `node` on this machine as this user, in a fork: a second Python would take as long again to start."""

import gc
import json
import os

from hostctl.agent.main import answer
from hostctl.agent.protocol import Json
from hostctl.errors import Unreadable
from hostctl.transport.bundle import result_of


def call_here(command: str, request: Json) -> Json:
    """A driver that prints, crashes or hangs does so in the child."""
    reading, writing = os.pipe()
    gc.freeze()  # Or a collection in either process would copy every page that they share.
    if os.fork() == 0:
        try:
            gc.disable()
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os.dup2(1, 2)
            with os.fdopen(writing, "w") as pipe:
                print(json.dumps(answer(command, request)), file=pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        if not (line := pipe.readline()):
            raise Unreadable("the GPU driver crashed while it was being read. See `dmesg`.")
    return result_of(json.loads(line))
