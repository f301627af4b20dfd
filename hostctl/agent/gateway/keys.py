"""Who is asking."""

import base64
import hmac
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import field

from hostctl.agent.frozen import frozen
from hostctl.agent.gateway.refusals import HttpRefusal


@frozen
class Caller:
    key_name: str
    """It is empty at an open gateway."""
    key: str | None = field(repr=False)


def identify(headers: Mapping[str, str], keys: Mapping[str, str]) -> Caller:
    """Return the caller, or raise a 401. With no keys anyone is let in, and keeps their key for other gateways."""
    presented = list(_presented_keys(headers))
    if not keys:
        return Caller("", presented[0] if presented else None)
    for candidate in presented:
        for name, key in keys.items():
            if hmac.compare_digest(candidate.encode(errors="surrogateescape"), key.encode()):
                return Caller(name, key)
    problem = "That key is not one of this gateway's" if presented else "This gateway needs a key"
    advice = "Send one of its api_keys as `Authorization: Bearer KEY` or `x-api-key: KEY`, or as a browser's password"
    raise HttpRefusal(401, "invalid_api_key", f"{problem}. {advice}.")


def _presented_keys(headers: Mapping[str, str]) -> Iterator[str]:
    scheme, _, credentials = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        yield credentials.strip()
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            password = base64.b64decode(credentials).decode().partition(":")[2]
            if password.isprintable():
                yield password
    if key := headers.get("x-api-key"):
        yield key
