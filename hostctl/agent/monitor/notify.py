"""Queueing messages for the owner, and sending them in order. Nothing here prints the URL or the command."""

import base64
import http.client
import json
import subprocess
import urllib.request
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Unknown
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import Receiver
from hostctl.agent.state.documents import read_document, write_document
from hostctl.agent.state.notify import read_receiver, waiting_messages
from hostctl.agent.system.files import remove, write_atomically

MOST_WAITING = 200
_TIMEOUT_S = 30
# The unit stays this long after a failure, which keeps the monitor from starting it again at each round.
_PAUSE_S = 30


@frozen(kw_only=True)
class Notice:
    host: str
    service: str
    event: str
    """down or recovered."""
    text: str


def queue_message(context: Context, service: str, event: str, predicate: str) -> None:
    """Put a message in the outbox, if the host has a receiver. It has its time in it, since it may be sent late."""
    paths = context.paths
    receiver = read_receiver(paths)
    if receiver is None:
        return
    text = f"{receiver.host}/{service} {predicate} ({context.clock.timestamp()})"
    notice = Notice(host=receiver.host, service=service, event=event, text=text)
    waiting = waiting_messages(paths)
    number = int(waiting[-1].stem) + 1 if waiting else 1
    on_disk, in_memory = paths.outboxes
    try:
        write_document(on_disk / f"{number}.json", notice)
    except OSError:
        write_document(in_memory / f"{number}.json", notice)
    for file in waiting[: -(MOST_WAITING - 1)]:
        remove(file)


def notify_command(context: Context, arguments: list[str]) -> int:
    """Send what is waiting. At the first failure the rest waits too, so that the order is kept."""
    paths = context.paths
    for file in waiting_messages(paths):
        receiver = read_receiver(paths)
        try:
            notice = read_document(file, Notice)
        except Unknown:
            notice = None  # A damaged one must not hold up the others.
        if receiver and notice:
            try:
                deliver(receiver, notice)
            except AgentError as error:
                write_atomically(paths.delivery_error, str(error))
                print(f"hostctl: a message could not be sent, and will be tried again: {error}", flush=True)
                context.clock.sleep(_PAUSE_S)
                return 0
        remove(file)
    remove(paths.delivery_error)
    return 0


def deliver(receiver: Receiver, notice: Notice) -> None:
    """Send one message, or raise AgentError."""
    body = notice.text
    content_type = "text/plain; charset=utf-8"
    if receiver.format == "json":
        body = json.dumps({"version": 1, **vars(notice)})
        content_type = "application/json"
    if receiver.url:
        _post(receiver.url, body, content_type)
    else:
        _run(receiver.command, body)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and so lose the message."""

    def redirect_request(self, *arguments: object, **keywords: object) -> None:
        return None


def _post(url: str, body: str, content_type: str) -> None:
    try:
        parts = urlsplit(url)
        headers = {"Content-Type": content_type, "User-Agent": "hostctl"}
        if parts.username is not None:
            credentials = unquote(f"{parts.username}:{parts.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(credentials.encode()).decode()}"
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        request = urllib.request.Request(address, body.encode(), headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_S).close()
    except HTTPError as error:
        error.close()
        raise AgentError(f"the receiver answered HTTP {error.code}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        # Only the errors of the operating system are sure not to quote the URL.
        words = cause.strerror if isinstance(cause, ConnectionError) else None
        raise AgentError(f"the receiver could not be reached ({words or type(cause).__name__})") from None


def _run(command: tuple[str, ...], body: str) -> None:
    try:
        done = subprocess.run(
            command,
            input=f"{body}\n".encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise AgentError(f"the command did not end within {_TIMEOUT_S} s") from None
    except OSError as error:
        raise AgentError(f"the command could not be run ({error.strerror})") from None
    if done.returncode:
        raise AgentError(f"the command ended with status {done.returncode}")
