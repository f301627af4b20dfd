"""Typed calls to the agent on a host."""

import threading
from collections.abc import Callable, Iterable

from hostctl.agent.messages.call import Call, Progress, ReplyType, RequestType
from hostctl.agent.messages.codec import decode, encode
from hostctl.errors import HostctlError
from hostctl.inventory.model.fleet import Host
from hostctl.transport import bundle, ssh


def _ignore(progress: Progress) -> None:
    pass


def ask(
    host: Host,
    call: Call[RequestType, ReplyType],
    request: RequestType,
    *,
    root: bool = False,
    timeout: float | None = ssh.TIMEOUT_S,
    on_progress: Callable[[Progress], None] = _ignore,
) -> ReplyType:
    """Make a call as root where sudo allows it, and with `root` only so.

    `timeout` is the longest that the host may stay silent. Errors do not name the host.
    """
    reply = ssh.call(
        host,
        call.name,
        encode(request),
        root=root,
        timeout=timeout,
        on_progress=lambda progress: on_progress(decode(Progress, progress)),
        module=call.module,
    )
    return decode(call.reply, reply)


def ask_all(
    hosts: Iterable[Host],
    call: Call[RequestType, ReplyType],
    request_for: Callable[[Host], RequestType],
    *,
    root: bool = False,
    timeout: float | None = ssh.TIMEOUT_S,
) -> dict[str, ReplyType | HostctlError]:
    """Make a call on every host at once. One host's failure is its entry, and keeps no other waiting."""
    requests = [(host, request_for(host)) for host in hosts]
    replies: dict[str, ReplyType | HostctlError] = {}

    def ask_one(host: Host, request: RequestType) -> None:
        try:
            replies[host.name] = ask(host, call, request, root=root, timeout=timeout)
        except HostctlError as error:
            replies[host.name] = error

    bundle.bundle()  # It is built once here, and not by each thread.
    # They are daemons, so that Ctrl-C does not wait for a host that hangs.
    threads = [threading.Thread(target=ask_one, args=each, daemon=True) for each in requests]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return {host.name: replies[host.name] for host, _ in requests}
