"""Keeping secrets out of the record and the pages, which are meant to be shared."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from hostctl.agent.messages.events import StoredEvent
from hostctl.agent.redact import MASK, SECRET_FLAG, credentials_in, mask_likely_secrets, mask_values, secrets_in_command
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.values import Secret


def known_secrets(fleet: Fleet) -> list[str]:
    """Return the inventory's secrets, longest first. There are none if it was read without them."""
    secrets: list[Secret | None] = []
    for service in fleet.services():
        secrets += [*service.api_keys, *service.secret_env.values()]
    secrets += [host.settings.hf_token for host in fleet.hosts.values()]
    secrets += [key for host in fleet.hosts.values() if host.gateway for key in host.gateway.api_keys.values()]
    secrets += [host.settings.notify.url for host in fleet.hosts.values() if host.settings.notify]
    return sorted({secret.value for secret in secrets if secret and secret.value}, key=len, reverse=True)


def mask_prose(text: str, secrets: Sequence[str]) -> str:
    """Mask these secrets in a sentence, and whatever else is plainly one."""
    return mask_likely_secrets(mask_values(text, secrets), prose=True)


def mask_arguments(argv: Sequence[str]) -> list[str]:
    """Mask the value of each flag that takes a secret, and whatever else is plainly one."""
    secrets = secrets_in_command(argv)
    return [
        MASK if SECRET_FLAG.fullmatch(previous) else mask_likely_secrets(mask_values(word, secrets))
        for previous, word in pairwise(["", *argv])
    ]


def mask_event(document: StoredEvent, secrets: Sequence[str]) -> StoredEvent:
    """Return a copy of an event with its free text masked. Its other fields, known or not, stay as they are."""
    masked = dict(document)
    for name in ("reason", "error", "changes"):
        if name in document:
            masked[name] = _mask_field(document[name], secrets)
    if isinstance(document.get("unit"), str):
        masked["unit"] = mask_likely_secrets(mask_values(document["unit"], secrets))
    if isinstance(document.get("failure"), dict):
        masked["failure"] = _mask_failure(document["failure"], str(document.get("error")), secrets)
    return masked


def _mask_failure(failure: dict[str, Any], error: str, secrets: Sequence[str]) -> dict[str, Any]:
    # A failure repeats the error in pieces, and one piece may give away a secret that stands bare in another.
    secrets = [*secrets, *credentials_in(error)]
    masked = dict(failure)
    for name in ("summary", "hint"):
        if name in failure:
            masked[name] = _mask_field(failure[name], secrets)
    if isinstance(failure.get("log_tail"), list) and failure["log_tail"]:
        log = "\n".join(map(str, failure["log_tail"]))
        masked["log_tail"] = mask_prose(log, secrets).split("\n")
    return masked


def _mask_field(value: Any, secrets: Sequence[str]) -> Any:
    if isinstance(value, list):
        return [_mask_field(item, secrets) for item in value]
    if isinstance(value, str):
        return mask_prose(value, secrets)
    return value
