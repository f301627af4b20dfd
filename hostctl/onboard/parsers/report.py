"""What a source says, before any repair, with its secrets masked."""

from collections.abc import Iterable
from typing import Any

from hostctl.agent.redact import secrets_shown_by
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.parsers import secrets as secrecy
from hostctl.onboard.parsers.argv import model_of
from hostctl.onboard.parsers.container import port_of
from hostctl.onboard.parsers.imported import ImportedService


def document_of(found: ImportedService, draft: Draft) -> dict[str, Any]:
    secrets = secrecy.secrets_in(found)

    def text(value: str | None) -> str | None:
        return value and secrecy.masked_words([value], secrets)[0]

    def words(args: tuple[str, ...] | None) -> list[str] | None:
        return None if args is None else secrecy.masked_words(args, secrets)

    return {
        "name": draft.name,
        "engine": found.engine,
        "container_engine": found.container.engine if found.container else None,
        "image": text(found.container.image) if found.container else None,
        "model": text(model_of(found)),
        "port": port_of(found),
        "engine_args": words(found.args),
        "repaired_engine_args": words(found.repaired.args) if found.repaired else None,
        "env": {name: secrecy.masked_variable(name, value, secrets) for name, value in found.env.items()},
        "working_directory": text(found.cwd),
        "unknown": words(tuple(draft.unknowns)),
        "warnings": remarks(found, draft),
    }


def remarks(found: ImportedService, draft: Draft) -> list[str]:
    """Everything that the user should know of a draft."""
    unknown = [f"{each} has no value that the source gives; put one in its place" for each in draft.unknowns]
    return printable([*unknown, *draft.warnings, *draft.guesses, *filter(None, [draft.unplaced])], found)


def printable(messages: Iterable[str], found: ImportedService | None = None) -> list[str]:
    secrets = secrecy.secrets_in(found) if found else set()
    masked = (secrecy.masked_words([each], secrets | secrets_shown_by(each))[0] for each in messages)
    return list(dict.fromkeys(masked))
