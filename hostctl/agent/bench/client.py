"""Timing streamed chat requests. It runs beside the server, so that no network is in the figures."""

import http.client
import json
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress

from hostctl.agent.bench.target import endpoint_of
from hostctl.agent.errors import AgentError
from hostctl.agent.protocol import Json, report_progress
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.secrets import masked

SILENCE_S = 600
HEARTBEAT_S = 1.0
LONGEST_ERROR = 300
_THOUGHTS = ("reasoning_content", "reasoning")


def time_batches(request: Json) -> Json:
    """Send each of `batches` in turn to `service`. The bodies of one batch go at once."""
    endpoint, replies = endpoint_of(request["service"]), []
    for bodies in request["batches"]:
        replies.append(_at_once(endpoint, bodies))
        _still_wanted(finished=1)
    return {"replies": replies}


def _still_wanted(finished: int) -> None:
    if not report_progress({"finished": finished}):
        raise AgentError("the controller has gone")


def _at_once(endpoint: Endpoint, bodies: list[Json]) -> list[Json]:
    replies: list[Json] = [{} for _ in bodies]

    def ask(index: int) -> None:
        replies[index] = reply = _ask(endpoint, bodies[index])
        if "error" in reply:  # A server can repeat its key in one.
            reply["error"] = masked(reply["error"], filter(None, [endpoint.key]))[:LONGEST_ERROR]

    threads = [threading.Thread(target=ask, args=(index,), daemon=True) for index in range(len(bodies))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(HEARTBEAT_S)
        while thread.is_alive():
            _still_wanted(finished=0)
            thread.join(HEARTBEAT_S)
    return replies


def _ask(endpoint: Endpoint, body: Json) -> Json:
    """What `read_stream` gives, with `sent`; or `error`, with the HTTP `status` if there was one."""
    data = json.dumps({**body, "stream": True, "stream_options": {"include_usage": True}}).encode()
    try:
        with closing(endpoint.connection(SILENCE_S)) as connection:
            connection.connect()
            sent = time.monotonic()
            connection.request("POST", "/v1/chat/completions", data, endpoint.headers)
            response = connection.getresponse()
            if response.status != 200:
                return {"status": response.status, "error": _words(response.read(1 << 16).decode(errors="replace"))}
            return {"sent": sent, **read_stream((time.monotonic(), line) for line in response)}
    except (OSError, http.client.HTTPException) as error:
        return {"error": f"the connection failed: {error}"}
    except (ValueError, KeyError, TypeError, AttributeError):
        return {"error": "its reply is not an OpenAI-compatible stream"}


def read_stream(lines: Iterable[tuple[float, bytes]]) -> Json:
    """When the first and the last token came, what they said, and the server's own count of them."""
    times: list[float] = []
    usage: Json = {}
    content, finish, build = [], None, None
    for now, chunk in _chunks(lines):
        if chunk.get("error"):
            return {"status": 200, "error": _words(json.dumps(chunk))}
        usage, build = chunk.get("usage") or usage, chunk.get("system_fingerprint") or build
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            content.append(delta.get("content") or "")
            # The opening chunk names only the role, and some servers send it before they have read the prompt.
            if content[-1] or any(map(delta.get, _THOUGHTS)) or (times and not finish):
                times.append(now)
            finish = choice.get("finish_reason") or finish
    if finish is None:
        return {"error": "its reply broke off, or was not streamed"}
    if not usage.get("prompt_tokens") or usage.get("completion_tokens") is None:
        return {"status": 200, "error": "it gives no token counts in a stream, and bench does not guess them"}
    if not times:
        return {"status": 200, "error": "its reply was empty"}
    return {
        "first": times[0],
        "last": times[-1],
        "chunks": len(times),
        "prompt_tokens": int(usage["prompt_tokens"]),
        "cached_tokens": int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
        "completion_tokens": int(usage["completion_tokens"]),
        "content": "".join(content),
        "cut_off": finish == "length",
        "build": build and str(build),
    }


def _chunks(lines: Iterable[tuple[float, bytes]]) -> Iterator[tuple[float, Json]]:
    for now, line in lines:
        field, _, data = line.partition(b":")
        if field == b"error":  # As llama.cpp's older builds and their forks send it.
            yield now, {"error": json.loads(data)}
        elif field == b"data" and data.strip() != b"[DONE]":
            yield now, json.loads(data)


def _words(body: str) -> str:
    """The message in an error's body, wherever the server has put it."""
    with suppress(ValueError, AttributeError):
        document = json.loads(body)
        error = document.get("error") or document
        body = error if isinstance(error, str) else str(error.get("message") or error.get("detail") or body)
    return " ".join(body.split())
