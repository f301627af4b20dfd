"""Reading the streamed reply of an OpenAI-compatible server."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hostctl.agent.messages.bench import ChatReply, FailedReply, TimedReply
from hostctl.agent.messages.codec import Json

_OUTPUT_KEYS = ("content", "reasoning_content", "reasoning")


def read_stream(sent_at: float, lines: Iterable[tuple[float, bytes]]) -> ChatReply:
    """Return the reply that these lines make up. Each line comes with the time at which it arrived."""
    token_times: list[float] = []
    content = []
    usage: Json = {}
    finish_reason = None
    build = None
    for now, chunk in _chunks(lines):
        if chunk.get("error"):
            return FailedReply(error_message(json.dumps(chunk)), 200)
        usage = chunk.get("usage") or usage
        build = chunk.get("system_fingerprint") or build
        for choice in chunk.get("choices") or ():
            delta = choice.get("delta") or {}
            content.append(delta.get("content") or "")
            # The opening chunk names only the role, and some servers send it before they have read the prompt.
            has_output = any(delta.get(key) for key in _OUTPUT_KEYS)
            if has_output or (token_times and not finish_reason):
                token_times.append(now)
            finish_reason = choice.get("finish_reason") or finish_reason
    if finish_reason is None:
        return FailedReply("its reply broke off, or was not streamed")
    if not usage.get("prompt_tokens") or usage.get("completion_tokens") is None:
        return FailedReply("it gives no token counts in a stream, and bench does not guess them", 200)
    if not token_times:
        return FailedReply("its reply was empty", 200)
    prompt_details = usage.get("prompt_tokens_details") or {}
    return TimedReply(
        sent_at=sent_at,
        first_token_at=token_times[0],
        last_token_at=token_times[-1],
        chunks=len(token_times),
        prompt_tokens=int(usage["prompt_tokens"]),
        cached_tokens=int(prompt_details.get("cached_tokens") or 0),
        completion_tokens=int(usage["completion_tokens"]),
        content="".join(content),
        cut_off=finish_reason == "length",
        build=str(build) if build else None,
    )


def _chunks(lines: Iterable[tuple[float, bytes]]) -> Iterator[tuple[float, Json]]:
    for now, line in lines:
        field, _, data = line.partition(b":")
        if field == b"error":  # Older builds of llama.cpp, and their forks, send an error so.
            yield now, {"error": json.loads(data)}
        elif field == b"data" and data.strip() != b"[DONE]":
            yield now, json.loads(data)


def error_message(body: str) -> str:
    """Return the message in an error's body, on one line, wherever the server has put it."""
    message = body
    with suppress(ValueError, AttributeError):
        document = json.loads(body)
        error = document.get("error") or document
        message = error if isinstance(error, str) else str(error.get("message") or error.get("detail") or body)
    return " ".join(message.split())
