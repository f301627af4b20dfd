"""A child process that leads to an agent: ssh, or a shell on this machine."""

import os
import selectors
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from hostctl.agent.protocol import MARK, Response
from hostctl.transport.errors import Unreachable
from hostctl.transport.wire import OnProgress, final_response

_CHUNK = 1 << 16


class AgentProcess:
    """Carries one call at a time. Starting it raises OSError if the program cannot be run."""

    def __init__(self, words: Sequence[str], *, preamble: bytes = b"", env: Mapping[str, str] | None = None) -> None:
        """`preamble` goes to stdin before the first call."""
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, env=env, bufsize=0)
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        assert self._process.stderr is not None
        self._stdin = self._process.stdin
        self._stdout = self._process.stdout
        self._stderr = self._process.stderr
        os.set_blocking(self._stdin.fileno(), False)
        self._unsent = bytearray(preamble)
        self._unfinished_line = bytearray()
        self._complaints = b""
        # As much as the pipe takes goes now, so that the agent can start while its first call is being put together.
        with suppress(BrokenPipeError):
            del self._unsent[: os.write(self._stdin.fileno(), self._unsent[:_CHUNK])]

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def complaints(self) -> str:
        """The end of what it has written to stderr."""
        return self._complaints.decode(errors="replace")

    def exchange(
        self, request: bytes, *, is_last: bool, timeout: float | None, on_progress: OnProgress
    ) -> Response | None:
        """Send a call, and return the response that ends it, or None if the process ends first.

        Raises Unreachable if the agent stays silent for `timeout`.
        """
        self._unsent += request
        with selectors.DefaultSelector() as selector:
            selector.register(self._stdin, selectors.EVENT_WRITE)
            selector.register(self._stdout, selectors.EVENT_READ)
            selector.register(self._stderr, selectors.EVENT_READ)
            return final_response(self._marked_lines(selector, is_last, timeout), on_progress)

    def wait(self) -> int:
        return self._process.wait()

    def close(self) -> None:
        # It is waited for only briefly, since a thread that is stuck in a driver keeps its process alive.
        with suppress(PermissionError, subprocess.TimeoutExpired):
            self._process.kill()
            self._process.wait(1)
        for stream in (self._stdin, self._stdout, self._stderr):
            stream.close()

    def _marked_lines(self, selector: selectors.BaseSelector, is_last: bool, timeout: float | None) -> Iterator[str]:
        """Feed stdin and collect stderr, and yield the agent's lines as they come. Other output is no sign of life."""
        last_heard = time.monotonic()
        while selector.get_map():
            for key, _ in selector.select(_time_left(last_heard, timeout)):
                if key.fileobj is self._stdin:
                    self._send_some(selector, is_last)
                    continue
                chunk = os.read(key.fd, _CHUNK)
                if not chunk:
                    selector.unregister(key.fileobj)
                elif key.fileobj is self._stderr:
                    self._complaints = (self._complaints + chunk)[-_CHUNK:]
                else:
                    for line in self._finished_lines(chunk):
                        if line.startswith(MARK):
                            yield line
                            last_heard = time.monotonic()

    def _send_some(self, selector: selectors.BaseSelector, is_last: bool) -> None:
        try:
            sent = os.write(self._stdin.fileno(), self._unsent[:_CHUNK])
        except BrokenPipeError:
            sent = len(self._unsent)  # Its exit status will say why.
        del self._unsent[:sent]
        if not self._unsent:
            selector.unregister(self._stdin)
            if is_last:
                self._stdin.close()

    def _finished_lines(self, chunk: bytes) -> list[str]:
        """Return the lines that this chunk completes. Only the chunk is searched, so a long line takes linear time."""
        finished, newline, unfinished = chunk.rpartition(b"\n")
        if not newline:
            self._unfinished_line += chunk
            return []
        text = (self._unfinished_line + finished).decode(errors="replace")
        self._unfinished_line = bytearray(unfinished)
        return text.split("\n")


def _time_left(last_heard: float, timeout: float | None) -> float | None:
    if timeout is None:
        return None
    left = last_heard + timeout - time.monotonic()
    if left <= 0:
        raise Unreachable(f"no answer within {timeout:g} s: it hangs, or the network does", "Try it with ssh")
    return left
