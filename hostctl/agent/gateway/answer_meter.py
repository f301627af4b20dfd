"""Timing an answer as it passes, and finding the token counts that its engine put at its start or its end."""

import re
import time

_KEPT_BYTES = 2048
# OpenAI's names come first, then those of Anthropic and of the Responses API, then those under `timings`.
_PROMPT_KEYS = (b'"prompt_tokens":', b'"input_tokens":', b'"prompt_n":')
_COMPLETION_KEYS = (b'"completion_tokens":', b'"output_tokens":', b'"predicted_n":')
_SPEED_KEYS = (b'"predicted_per_second":',)
_NUMBER = re.compile(rb" ?(\d{1,12}(?:\.\d+)?)\s*[,}]")
# Fewer tokens than this say little about speed.
_FEWEST_TIMED_TOKENS = 8


class AnswerMeter:
    """It parses nothing while the answer passes. A key inside generated text never matches: its quotes are escaped."""

    def __init__(self) -> None:
        self.is_stream = False
        self.first_piece_at: float | None = None
        self._last_piece_at = 0.0
        self._head = b""
        self._tail = b""

    def note(self, piece: bytes) -> None:
        self._last_piece_at = time.monotonic()
        if self.first_piece_at is None:
            self.first_piece_at = self._last_piece_at
            self._head = piece[:_KEPT_BYTES]
        self._tail = self._tail[-_KEPT_BYTES:] + piece[-_KEPT_BYTES:]

    def prompt_tokens(self) -> float | None:
        return self._find(_PROMPT_KEYS)

    def completion_tokens(self) -> float | None:
        return self._find(_COMPLETION_KEYS)

    def tokens_per_second(self) -> float | None:
        """Return the engine's own figure, or else the pace of its stream."""
        tokens = self.completion_tokens()
        if tokens is None or tokens < _FEWEST_TIMED_TOKENS:
            return None
        if stated := self._find(_SPEED_KEYS):
            return stated
        if self.is_stream and self.first_piece_at is not None and self._last_piece_at > self.first_piece_at:
            return (tokens - 1) / (self._last_piece_at - self.first_piece_at)
        return None

    def _find(self, keys: tuple[bytes, ...]) -> float | None:
        for text in (self._tail, self._head):
            for key in keys:
                at = text.rfind(key)
                if at >= 0 and (number := _NUMBER.match(text, at + len(key))):
                    return float(number[1])
        return None
