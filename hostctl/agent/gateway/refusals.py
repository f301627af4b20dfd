"""The gateway's own errors, as JSON that both the OpenAI and the Anthropic clients understand."""

import math
from http import HTTPStatus

from aiohttp import web

from hostctl.agent.messages.failure import Failure

# It tells a gateway's own error from an engine's, so that the gateway which passed a request on can try elsewhere.
REFUSAL_HEADER = "X-Hostctl-Error"
UNKNOWN_MODEL = "model_not_found"
_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    502: "api_error",
    503: "api_error",
}


class HttpRefusal(Exception):
    def __init__(self, status: int, code: str, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after_s = retry_after_s

    def response(self) -> web.Response:
        kind = _TYPES.get(self.status, "invalid_request_error")
        error = {"message": str(self), "type": kind, "param": None, "code": self.code}
        headers = {REFUSAL_HEADER: self.code}
        if self.retry_after_s is not None:
            headers["Retry-After"] = str(max(1, math.ceil(self.retry_after_s)))
        if self.status == 401:
            headers["WWW-Authenticate"] = 'Basic realm="hostctl", charset="UTF-8"'
        return web.json_response({"type": "error", "error": error}, status=self.status, headers=headers)

    def as_last_message(self) -> bytes:
        """Return the whole HTTP message, for a connection that has no request to answer and is about to be closed."""
        response = self.response()
        body = response.text or ""
        headers = {**response.headers, "Content-Length": str(len(body)), "Connection": "close"}
        lines = [f"HTTP/1.1 {self.status} {HTTPStatus(self.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        return "\r\n".join([*lines, "", body]).encode()


class Unavailable(HttpRefusal):
    """One service cannot take a request now. A replica may."""

    def __init__(self, code: str, message: str, retry_after_s: float | None = 5, status: int = 503) -> None:
        super().__init__(status, code, message, retry_after_s)

    @classmethod
    def because_of(cls, label: str, failure: Failure, retry_after_s: float = 5) -> "Unavailable":
        message = "\n".join([f"{label} is not available: {failure.message}", *failure.log_tail])
        return cls(failure.code.replace("-", "_"), message, retry_after_s)


def bad_request(message: str) -> HttpRefusal:
    return HttpRefusal(400, "bad_request", message)


def too_large(message: str) -> HttpRefusal:
    return HttpRefusal(413, "request_too_large", message)


def unknown_model(name: str, known: list[str]) -> HttpRefusal:
    choices = f"Choose from: {', '.join(known)}" if known else "No service is enabled"
    return HttpRefusal(404, UNKNOWN_MODEL, f"There is no model named {name!r}. {choices}.")
