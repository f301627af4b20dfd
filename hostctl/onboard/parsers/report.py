"""What a source says, before any repair, with its secrets masked."""

from collections.abc import Iterable
from typing import Any

from hostctl.agent.redact import secrets_shown_by
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers import secrets as secrecy
from hostctl.onboard.parsers.argv import named_model
from hostctl.onboard.parsers.container import host_port
from hostctl.onboard.parsers.imported import ImportedService


def public_json(service: ImportedService, draft: Draft) -> dict[str, Any]:
    """Return a service as `import --json` prints it."""
    secrets = secrecy.secrets_in(service)

    def text(value: str | None) -> str | None:
        return None if value is None else secrecy.masked_text(value, secrets)

    def words(args: tuple[str, ...] | None) -> list[str] | None:
        return None if args is None else secrecy.masked_words(args, secrets)

    proxied = service.proxied
    return {
        "name": draft.name,
        "engine": service.engine,
        "container_engine": service.container.engine if service.container else None,
        "image": text(service.container.image) if service.container else None,
        "model": text(named_model(service)),
        "port": proxied.port if proxied else host_port(service),
        "aliases": draft.service.get("aliases", []),
        "engine_args": words(service.args),
        "repaired_engine_args": words(service.repaired.args) if service.repaired else None,
        "env": {name: secrecy.masked_variable(name, value, secrets) for name, value in service.env.items()},
        "working_directory": text(service.cwd),
        "unknown": words(tuple(draft.unknowns)),
        "warnings": remarks(service, draft),
    }


def remarks(service: ImportedService, draft: Draft) -> list[str]:
    """Return everything that the user should know of a draft."""
    unknown = [f"{each} has no value that the source gives; put one in its place" for each in draft.unknowns]
    messages = [*unknown, *draft.warnings, *draft.guesses]
    if draft.unplaced:
        messages.append(draft.unplaced)
    return printable(messages, service)


def printable(messages: Iterable[str], service: ImportedService | None = None) -> list[str]:
    """Return each message once, with its secrets and those of the service masked."""
    secrets = secrecy.secrets_in(service) if service else set()
    masked = (secrecy.masked_text(each, secrets | secrets_shown_by(each)) for each in messages)
    return list(dict.fromkeys(masked))
