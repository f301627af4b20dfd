"""Talking to a service from its own host, as its manifest says to."""

import errno
import http.client
import json
import re
import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from hostctl.agent.errors import AgentError
from hostctl.agent.protocol import Json
from hostctl.agent.state.secrets import api_key
from hostctl.agent.system.containers import address_of

_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_LARGEST_REPLY = 1 << 23
_SAMPLE = re.compile(r"^([\w:]+)(?:\{.*\})? +([-+.\deE]+)", re.MULTILINE)


@dataclass(frozen=True)
class Reply:
    status: int | None  # None if there was no answer, and then `text` says why.
    text: str

    def describe(self) -> str:
        if self.status is None:
            return self.text
        message = re.search(r'"message": ?"((?:[^"\\]|\\.)+)"', self.text)
        said = " ".join((message[1] if message else self.text).split())[:200]
        return f"HTTP {self.status} ({said})" if said else f"HTTP {self.status}"

    def field(self, name: str) -> Any:
        try:
            return json.loads(self.text)[name] if self.status == 200 else None
        except (ValueError, KeyError, TypeError):
            return None


class Endpoint:
    def __init__(self, record: Json) -> None:
        self.listen: str = _LOOPBACK.get(record["listen"]) or record["listen"]
        self.port: int | None = record["port"]
        self.probe: Json = record["probe"]
        self.key = api_key(record)
        self.container: Json = record.get("container") or {}

    @property
    def address(self) -> str:
        """Docker's proxy takes a connection whether or not the container would, so a bare port is tried directly."""
        if not self.container or (self.container["published"] and self.probe.get("health")):
            return self.listen
        with suppress(AgentError):
            if address := address_of(self.container["engine"], self.container["name"]):
                return address
        if self.container["published"]:
            return self.listen
        raise ConnectionError(errno.EHOSTUNREACH, "its container has no address")

    @property
    def headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})

    def connection(self, timeout: float) -> http.client.HTTPConnection:
        return http.client.HTTPConnection(self.address, self.port, timeout=timeout)

    def request(self, path: str, timeout: float, body: Json | None = None) -> Reply:
        try:
            with closing(self.connection(timeout)) as connection:
                connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, self.headers)
                response = connection.getresponse()
                return Reply(response.status, response.read(_LARGEST_REPLY).decode(errors="replace"))
        except TimeoutError:
            return Reply(None, f"no answer within {timeout:.0f} s")
        except (OSError, http.client.HTTPException) as error:
            return Reply(None, (getattr(error, "strerror", None) or type(error).__name__).lower())

    def health_fault(self, timeout: float) -> str | None:
        """By its health path, else by its port. This wakes no sleeping model."""
        if self.port is None:
            return None
        if path := self.probe.get("health"):
            reply = self.request(path, timeout)
            return None if reply.status == 200 else f"{path} on port {self.port} gives {reply.describe()}"
        try:
            socket.create_connection((self.address, self.port), timeout).close()
        except OSError:
            return f"nothing listens on port {self.port}"
        return None

    def completion_fault(self, timeout: float) -> Reply | None:
        """None if one of its requests produced output; otherwise the reply to the first."""
        replies = []
        for completion in self.probe.get("completions", ()) if self.port else ():
            body = (
                completion["body"] if "model" in completion["body"] else completion["body"] | self._own_model(timeout)
            )
            replies.append(self.request(completion["path"], timeout, body))
            if replies[-1].field(completion["expect"]):
                return None
            if replies[-1].status is None:
                break
        return replies[0] if replies else None

    def in_flight(self, timeout: float) -> int | None:
        """None if the service does not say."""
        if not (metrics := self.probe.get("in_flight")):
            return None
        samples = _SAMPLE.findall(self.request(metrics["path"], timeout).text)
        counts = [float(value) for name, value in samples if name in metrics["names"]]
        return round(sum(counts)) if counts else None

    def _own_model(self, timeout: float) -> Json:
        models = self.request("/v1/models", timeout).field("data")
        return {"model": models[0].get("id")} if models and isinstance(models[0], dict) else {}
