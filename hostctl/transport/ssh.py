"""Calling `node` on hosts through the system's ssh, or directly on this machine."""

import os
import selectors
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from hostctl.agent.protocol import MARK, Json
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Connection, Host
from hostctl.transport import bundle
from hostctl.transport.command_line import Unreachable, command_line, explain_failure

TIMEOUT_S = 30.0
_CHUNK = 1 << 16


def call(
    host: Host,
    command: str,
    request: Json,
    *,
    root: bool = False,
    timeout: float | None = TIMEOUT_S,
    on_progress: Callable[[Json], None] | None = None,
    module: str | None = None,
) -> Json:
    """Run a command of the agent: as root where sudo allows, and with `root` only so.

    `timeout` is the longest that the host may stay silent. Errors do not name the host.
    """
    connection = host.connection
    stdin = bundle.payload(command, request, module)
    if connection.become_password:
        stdin = f"{connection.become_password.reveal()}\n".encode() + stdin
    stderr = bytearray()
    with _started(connection, root=root) as process, closing(_lines(process, stdin, stderr, timeout)) as lines:
        for message in filter(None, map(bundle.parse_line, lines)):
            if "progress" not in message:
                return bundle.result_of(message)
            if on_progress:
                on_progress(message["progress"])
        raise explain_failure(connection, process.wait(), stderr.decode(errors="replace"))


def call_all(
    hosts: Iterable[Host],
    command: str,
    request_for: Callable[[Host], Json],
    *,
    root: bool = False,
    timeout: float | None = TIMEOUT_S,
) -> dict[str, Json | HostctlError]:
    """The same on every host at once. One host's failure is its entry, and keeps no other waiting."""
    requests = [(host, request_for(host)) for host in hosts]
    replies: dict[str, Json | HostctlError] = {}

    def ask(host: Host, request: Json) -> None:
        try:
            replies[host.name] = call(host, command, request, root=root, timeout=timeout)
        except HostctlError as error:
            replies[host.name] = error

    bundle.bundle()  # Built once, not by each thread.
    # Daemon threads, so that Ctrl-C does not wait for a host that hangs.
    threads = [threading.Thread(target=ask, args=each, daemon=True) for each in requests]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return {host.name: replies[host.name] for host, _ in requests}


@contextmanager
def _started(connection: Connection, *, root: bool) -> Iterator[subprocess.Popen[bytes]]:
    sockets = Path(os.environ.get("ANSIBLE_SSH_CONTROL_PATH_DIR") or "~/.ansible/cp").expanduser().absolute()
    words = command_line(connection, sockets, root=root)
    with _environment(connection, sockets) as env:
        try:
            pipe = subprocess.PIPE
            process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=pipe, env=env, bufsize=0)
        except OSError as error:
            raise Unreachable(f"{words[0]} could not be run: {error.strerror}. Install OpenSSH's client.") from None
        try:
            yield process
        finally:
            # Not waiting for it to end: a thread that is stuck in a driver keeps its process alive.
            with suppress(PermissionError, subprocess.TimeoutExpired):
                process.kill()
                process.wait(1)
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                stream.close()


@contextmanager
def _environment(connection: Connection, sockets: Path) -> Iterator[dict[str, str] | None]:
    """Makes ssh's folder. A password reaches ssh through the environment of its askpass program."""
    if connection.kind != "local":
        try:
            sockets.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Unreachable(f"cannot make {sockets}: {error.strerror}. Set ANSIBLE_SSH_CONTROL_PATH_DIR.") from None
    if connection.kind == "local" or not connection.password:
        yield None
        return
    with tempfile.TemporaryDirectory(dir=sockets) as folder:
        askpass = Path(folder, "askpass")
        askpass.write_text("#!/bin/sh\nexec printenv HOSTCTL_SSH_PASSWORD\n")
        askpass.chmod(0o700)
        asking = {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"}
        yield {**os.environ, **asking, "HOSTCTL_SSH_PASSWORD": connection.password.reveal()}


def _lines(
    process: subprocess.Popen[bytes], stdin: bytes, stderr: bytearray, timeout: float | None
) -> Generator[str, None, None]:
    """Feeds the process, collects its stderr, and yields its lines of stdout as they come."""
    assert process.stdin and process.stdout and process.stderr  # noqa: PT018
    os.set_blocking(process.stdin.fileno(), False)
    unsent, partial, heard = memoryview(stdin), b"", time.monotonic()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while selector.get_map():
            left = None if timeout is None else heard + timeout - time.monotonic()
            if left is not None and left <= 0:
                raise Unreachable(f"no answer within {timeout:g} s: it hangs, or the network does. Try it with ssh.")
            for key, _ in selector.select(left):
                if key.fileobj is process.stdin:
                    if not (unsent := _feed(key.fd, unsent)):
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif not (chunk := os.read(key.fd, _CHUNK)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stderr:
                    stderr[:] = (stderr + chunk)[-_CHUNK:]
                else:
                    *lines, partial = (partial + chunk).split(b"\n")
                    yield from (line.decode(errors="replace") for line in lines)
                    if any(line.startswith(MARK.encode()) for line in lines):  # Noise is no sign of life.
                        heard = time.monotonic()


def _feed(descriptor: int, unsent: memoryview) -> memoryview:
    try:
        return unsent[os.write(descriptor, unsent[:_CHUNK]) :]
    except BrokenPipeError:
        return unsent[:0]  # Its exit status will say why.
