"""Reaching hosts through the system's ssh, or through a shell for a host that is this machine."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from hostctl.agent.messages.call import Call, ReplyType, RequestType
from hostctl.agent.protocol import Response
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host
from hostctl.inventory.model.host_settings import Connection
from hostctl.transport import bundle, wire
from hostctl.transport.base import TIMEOUT_S, Transport
from hostctl.transport.command_line import command_line, explain_failure
from hostctl.transport.errors import Unreachable
from hostctl.transport.process import AgentProcess


class SshTransport(Transport):
    """Starts an agent for each call. Inside a `with` block, an agent that has answered stays for the next call."""

    def __init__(self) -> None:
        self._keeps_sessions = False
        self._idle: dict[tuple[str, bool], list[_Session]] = defaultdict(list)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._keeps_sessions = True
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._keeps_sessions = False
            for sessions in self._idle.values():
                for session in sessions:
                    session.close()
            self._idle.clear()

    def ask(
        self,
        host: Host,
        call: Call[RequestType, ReplyType],
        request: RequestType,
        *,
        root: bool = False,
        timeout: float | None = TIMEOUT_S,
        on_progress: wire.OnProgress = wire.ignore_progress,
    ) -> ReplyType:
        is_last = not self._keeps_sessions
        line = wire.request_line(call, request, is_last=is_last)
        session = self._take_idle_session(host, root) or _Session(host.connection, root=root)
        try:
            response = session.exchange(line, is_last=is_last, timeout=timeout, on_progress=on_progress)
        except BaseException:
            session.close()
            raise
        if is_last:
            session.close()
        else:
            with self._lock:
                self._idle[host.name, root].append(session)
        return wire.unpack_reply(call, response)

    def prepare(self, hosts: Iterable[Host], *, root: bool) -> None:
        for host in hosts:
            # A host that cannot be reached says so when it is asked.
            with self._lock, suppress(HostctlError):
                if not (self._idle[host.name, root] or self._idle[host.name, True]):
                    self._idle[host.name, root].append(_Session(host.connection, root=root))

    def _take_idle_session(self, host: Host, root: bool) -> "_Session | None":
        with self._lock:
            # An agent that had to be root also serves a call that only prefers it.
            sessions = self._idle[host.name, root] or self._idle[host.name, True]
            while sessions:
                session = sessions.pop()
                if not session.has_ended_since_use:
                    return session
                session.close()
        return None


class _Session:
    """One agent on a host, and the files that its ssh needs."""

    def __init__(self, connection: Connection, *, root: bool) -> None:
        self._connection = connection
        self._root = root
        self._was_used = False
        # The bundle is most of a call's bytes, and a host that has been deployed to does not need it. But the shell
        # that passes on a sudo password outlives its agent, and so could not say that it does.
        if connection.become_password:
            self._start(f"{connection.become_password.reveal()}\n".encode() + bundle.preamble())
        else:
            self._start(bundle.EMPTY_PREAMBLE)

    @property
    def has_ended_since_use(self) -> bool:
        return self._was_used and self._agent.has_ended

    def exchange(self, line: bytes, *, is_last: bool, timeout: float | None, on_progress: wire.OnProgress) -> Response:
        self._was_used = True
        response = self._agent.exchange(line, is_last=is_last, timeout=timeout, on_progress=on_progress)
        if response is None and self._agent.wait() == bundle.NOT_INSTALLED:
            self.close()
            self._start(bundle.preamble())
            response = self._agent.exchange(line, is_last=is_last, timeout=timeout, on_progress=on_progress)
        if response is None:
            raise explain_failure(self._connection, self._agent.wait(), self._agent.complaints)
        return response

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, preamble: bytes) -> None:
        sockets = socket_folder()
        words = command_line(self._connection, sockets, root=self._root)
        with ExitStack() as stack:
            env = ssh_environment(self._connection, sockets, stack)
            try:
                self._agent = AgentProcess(words, preamble=preamble, env=env)
            except OSError as error:
                raise cannot_run(words[0], error) from None
            stack.callback(self._agent.close)
            self._cleanup = stack.pop_all()


def socket_folder() -> Path:
    return Path(os.environ.get("ANSIBLE_SSH_CONTROL_PATH_DIR") or "~/.ansible/cp").expanduser().absolute()


def ssh_environment(connection: Connection, sockets: Path, stack: ExitStack) -> dict[str, str] | None:
    """Make the files that ssh needs, for as long as the stack is open. Return its environment, or None for our own."""
    if connection.kind == "local":
        return None
    _make_socket_folder(sockets)
    if not connection.password:
        return None
    import tempfile  # It is slow to import, and only a password needs it.

    folder = stack.enter_context(tempfile.TemporaryDirectory(dir=sockets))
    return _askpass_environment(Path(folder), connection.password.reveal())


def cannot_run(program: str, error: OSError) -> Unreachable:
    return Unreachable(f"{program} could not be run: {error.strerror}", "Install OpenSSH's client")


def _make_socket_folder(sockets: Path) -> None:
    try:
        sockets.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Unreachable(f"cannot make {sockets}: {error.strerror}", "Set ANSIBLE_SSH_CONTROL_PATH_DIR") from None


def _askpass_environment(folder: Path, password: str) -> dict[str, str]:
    """Write an askpass program, and return the environment in which it gives ssh the password."""
    askpass = folder / "askpass"
    askpass.write_text("#!/bin/sh\nexec printenv HOSTCTL_SSH_PASSWORD\n")
    askpass.chmod(0o700)
    return {**os.environ, "SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force", "HOSTCTL_SSH_PASSWORD": password}
