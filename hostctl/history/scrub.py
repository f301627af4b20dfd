"""Keeping secrets out of the record and the pages, which are meant to be shared."""

from collections.abc import Iterable, Mapping
from typing import Any

from hostctl.agent.redact import MASK, SECRET_FLAG, by_look
from hostctl.agent.state.secrets import masked
from hostctl.inventory.model.fleet import Fleet

FREE_TEXT = ("reason", "error", "changes", "unit")


def words(argv: list[str]) -> list[str]:
    return [
        MASK if SECRET_FLAG.fullmatch(before) else by_look(word)
        for before, word in zip(["", *argv], argv, strict=False)
    ]


def known_secrets(fleet: Fleet) -> list[str]:
    """Longest first. There are none where the inventory was read without them."""
    secrets = [secret for service in fleet.services() for secret in (service.api_key, *service.secret_env.values())]
    secrets += [host.settings.hf_token for host in fleet.hosts.values()]
    return sorted({secret.value for secret in secrets if secret and secret.value}, key=len, reverse=True)


def event(document: Mapping[str, Any], secrets: Iterable[str]) -> dict[str, Any]:
    def clean(value: Any, prose: bool) -> Any:
        if isinstance(value, list):
            return [clean(item, prose) for item in value]
        return by_look(masked(value, secrets), prose=prose) if isinstance(value, str) else value

    return {key: clean(value, key != "unit") if key in FREE_TEXT else value for key, value in document.items()}
