"""Talking to a service from its own host, as its manifest says to.

`http.client` and `ssl` take a sixth of a host's time for `status` to import, so they are imported only when needed.
"""

import errno
import json
import re
import socket
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any

from hostctl.agent.errors import AgentError
from hostctl.agent.frozen import frozen
from hostctl.agent.messages.codec import Json
from hostctl.agent.messages.service import Manifest, ProofRequest, ServiceRecord
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import api_key
from hostctl.agent.system.bare_http import answers_200
from hostctl.agent.system.containers import address_of

if TYPE_CHECKING:
    from http.client import HTTPConnection

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LARGEST_REPLY = 1 << 23
_LONGEST_QUOTE = 200
_METRIC_SAMPLE = re.compile(r"^([\w:]+)(?:\{.*\})? +([-+.\deE]+)", re.MULTILINE)


@frozen
class HttpReply:
    status: int | None
    """It is None if there was no answer, and then `text` says why."""
    text: str

    def describe(self) -> str:
        if self.status is None:
            return self.text
        message = re.search(r'"message": ?"((?:[^"\\]|\\.)+)"', self.text)
        said = " ".join((message[1] if message else self.text).split())[:_LONGEST_QUOTE]
        return f"HTTP {self.status} ({said})" if said else f"HTTP {self.status}"

    def field(self, place: str) -> Any:
        """Return a value of a successful JSON reply, or None. `place` is keys and indexes, joined by dots."""
        if self.status != 200:
            return None
        try:
            value = json.loads(self.text)
            for step in place.split("."):
                value = value[int(step)] if step.isdigit() else value[step]
        except (ValueError, LookupError, TypeError):
            return None
        return value

    def answers(self, request: ProofRequest) -> bool:
        """Whether it has the output that the request expects. Some servers send their results as a bare list."""
        if request.with_audio:
            return isinstance(self.field(request.expect), str)
        if self.status == 200 and re.match(r"\s*\[\s*\{", self.text):
            return True
        if request.output:
            return any(self.field(place) for place in request.output)
        return bool(self.field(request.expect))


def metric_values(text: str, names: tuple[str, ...]) -> list[float]:
    """Return every sample of these metrics in Prometheus's text format."""
    return [float(value) for name, value in _METRIC_SAMPLE.findall(text) if name in names]


def _silence(timeout: float) -> HttpReply:
    return HttpReply(None, f"no answer within {timeout:.0f} s")


class Endpoint:
    def __init__(self, service: Manifest, key: str | None) -> None:
        self.service = service
        self.key = key

    @classmethod
    def for_record(cls, paths: Paths, record: ServiceRecord) -> "Endpoint":
        """Return a service's endpoint, with the key that the host has stored for it."""
        return cls(record, api_key(paths, record))

    @property
    def headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if self.key:
            headers["Authorization"] = f"Bearer {self.key}"
        return headers

    def address(self) -> str:
        """Return where to connect. Raises ConnectionError for a container that cannot be reached."""
        listen = _LOOPBACK.get(self.service.listen, self.service.listen)
        container = self.service.container
        if container is None or (container.published and self.service.probe.health):
            return listen
        # Docker's proxy takes a connection whether or not the container would, so a bare port is tried directly.
        with suppress(AgentError):
            if address := address_of(container.engine, container.name):
                return address
        if container.published:
            return listen
        raise ConnectionError(errno.EHOSTUNREACH, "its container has no address")

    def connection(self, timeout: float) -> "HTTPConnection":
        import http.client
        import ssl

        if not self.service.probe.tls:
            return http.client.HTTPConnection(self.address(), self.service.port, timeout=timeout)
        # Its certificate is for the name that clients use. Here the kernel says who listens, and the proof asks it.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return http.client.HTTPSConnection(self.address(), self.service.port, timeout=timeout, context=context)

    def request(self, path: str, timeout: float, body: Json | None = None, *, with_audio: bool = False) -> HttpReply:
        """GET a path, or POST a body to it. This never raises."""
        from http.client import HTTPException

        try:
            with closing(self.connection(timeout)) as connection:
                if body is None:
                    connection.request("GET", path, headers=self.headers)
                elif with_audio:
                    from hostctl.agent.services.audio import FORM_TYPE, audio_form

                    connection.request("POST", path, audio_form(body), self.headers | {"Content-Type": FORM_TYPE})
                else:
                    connection.request("POST", path, json.dumps(body), self.headers)
                response = connection.getresponse()
                return HttpReply(response.status, response.read(_LARGEST_REPLY).decode(errors="replace"))
        except TimeoutError:
            return _silence(timeout)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            return HttpReply(None, cause.lower())

    def health_problem(self, timeout: float) -> str | None:
        """Say what is wrong with its health path, or with its port if it has no such path. This wakes no model."""
        port = self.service.port
        if port is None:
            return None
        if path := self.service.probe.health:
            reply = self._request_health(path, timeout)
            return None if reply.status == 200 else f"{path} on port {port} gives {reply.describe()}"
        try:
            address = self.address()
            is_on_host = address == _LOOPBACK.get(self.service.listen, self.service.listen)
            inner_port = self.service.probe.inner_port or port
            socket.create_connection((address, port if is_on_host else inner_port), timeout).close()
        except OSError:
            return f"nothing listens on port {port}"
        return None

    def failed_completion(self, timeout: float) -> HttpReply | None:
        """Return None if one of the probe's requests gives output, or else the first reply that is not a 404."""
        if self.service.port is None:
            return None
        replies = []
        for completion in self.service.probe.completions:
            body = dict(completion.body)
            if "model" not in body and (name := self._served_name(timeout)):
                body["model"] = name
            reply = self.request(completion.path, timeout, body, with_audio=completion.with_audio)
            if reply.answers(completion):
                return None
            replies.append(reply)
            if reply.status is None:
                break
        replies.sort(key=lambda reply: reply.status == 404)
        return replies[0] if replies else None

    def in_flight(self, timeout: float) -> int | None:
        """Return how many requests it is working on or has queued, or None if it does not say."""
        metrics = self.service.probe.in_flight
        if metrics is None:
            return None
        text = self.request(metrics.path, timeout).text
        counts = metric_values(text, metrics.names)
        if not counts:
            return None
        if any(value > 0 for value in metric_values(text, metrics.signs)):
            return max(1, round(sum(counts)))
        return round(sum(counts))

    def _request_health(self, path: str, timeout: float) -> HttpReply:
        """Try a bare request first. Anything but a plain 200 is asked for again, and judged by `http.client`."""
        if not self.service.probe.tls and self.service.port:
            try:
                if answers_200((self.address(), self.service.port), path, self.headers, timeout):
                    return HttpReply(200, "")
            except TimeoutError:
                return _silence(timeout)
            except OSError:
                pass
        return self.request(path, timeout)

    def _served_name(self, timeout: float) -> str | None:
        models = self.request(f"{self.service.probe.prefix}/v1/models", timeout).field("data")
        if isinstance(models, list) and models and isinstance(models[0], dict):
            return models[0].get("id")
        return None
