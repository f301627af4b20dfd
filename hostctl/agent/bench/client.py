"""Timing streamed chat requests. It runs beside the server, so that no network is in the figures."""

import http.client
import json
import threading
import time
from contextlib import closing
from dataclasses import replace

from hostctl.agent.bench.stream import error_message, read_stream
from hostctl.agent.bench.target import find_endpoint
from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.handlers import handles
from hostctl.agent.messages.bench import TIME_REQUESTS, ChatBody, ChatReply, FailedReply, TimingRequest, Timings
from hostctl.agent.messages.call import Progress
from hostctl.agent.redact import mask_values
from hostctl.agent.services.endpoint import Endpoint

SILENCE_S = 600
HEARTBEAT_S = 1.0
LONGEST_ERROR = 300
LONGEST_ERROR_BODY = 1 << 16


@handles(TIME_REQUESTS)
def time_requests(context: Context, request: TimingRequest) -> Timings:
    endpoint = find_endpoint(context.paths, request.target)
    batches = []
    for bodies in request.batches:
        batches.append(_send_at_once(context, endpoint, bodies))
        _report(context, Progress(finished=1))
    return Timings(batches)


def _report(context: Context, progress: Progress) -> None:
    """Send progress, and end the benchmark if nobody waits for it any more."""
    if not context.report(progress):
        raise AgentError("the controller has gone")


def _send_at_once(context: Context, endpoint: Endpoint, bodies: list[ChatBody]) -> list[ChatReply]:
    replies: list[ChatReply] = [FailedReply("its reply could not be read")] * len(bodies)
    secrets = [endpoint.key] if endpoint.key else []

    def send_one(index: int) -> None:
        reply = _send(endpoint, bodies[index])
        if isinstance(reply, FailedReply):
            # A server can repeat its key in an error.
            reply = replace(reply, error=mask_values(reply.error, secrets)[:LONGEST_ERROR])
        replies[index] = reply

    threads = [threading.Thread(target=send_one, args=(index,), daemon=True) for index in range(len(bodies))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(HEARTBEAT_S)
        while thread.is_alive():
            _report(context, Progress())
            thread.join(HEARTBEAT_S)
    return replies


def _send(endpoint: Endpoint, body: ChatBody) -> ChatReply:
    data = json.dumps({**body, "stream": True, "stream_options": {"include_usage": True}}).encode()
    try:
        with closing(endpoint.connection(SILENCE_S)) as connection:
            connection.connect()
            sent_at = time.monotonic()
            connection.request("POST", f"{endpoint.service.probe.prefix}/v1/chat/completions", data, endpoint.headers)
            response = connection.getresponse()
            if response.status != 200:
                text = response.read(LONGEST_ERROR_BODY).decode(errors="replace")
                return FailedReply(error_message(text), response.status)
            return read_stream(sent_at, ((time.monotonic(), line) for line in response))
    except (OSError, http.client.HTTPException) as error:
        return FailedReply(f"the connection failed: {error}")
    except (ValueError, KeyError, TypeError, AttributeError):
        return FailedReply("its reply is not an OpenAI-compatible stream")
