"""A service's secrets, in a folder that only root can read. A rotation makes another, so a rollback has the old."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress

from hostctl.agent.errors import Unknown
from hostctl.agent.protocol import Json
from hostctl.agent.redact import MASK, SHORTEST_DISTINCT, is_switch
from hostctl.agent.state.store import STATE, read_document, with_formers, write_document
from hostctl.agent.system.files import make_folder, write_atomically

SECRETS = STATE / "secrets"


def write_secrets(folder: str, secrets: Json) -> None:
    """`secrets` has `api_key`, and `env`, which becomes the unit's EnvironmentFile."""
    make_folder(SECRETS, 0o700)
    make_folder(SECRETS / folder, 0o700)
    write_document(SECRETS / folder / "values.json", {"secrets": secrets}, 0o600)
    write_atomically(SECRETS / folder / "env", environment_file(secrets["env"]), 0o600)


def environment_file(variables: dict[str, str]) -> str:
    escaped = {name: re.sub(r'["\\`$]', r"\\\g<0>", value) for name, value in variables.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def read_secrets(record: Json | None) -> Json | None:
    """None if it has none, or if this user may not read them."""
    with suppress(Unknown):
        if record and record.get("secrets") and (stored := read_document(SECRETS / record["secrets"] / "values.json")):
            secrets: Json = stored["secrets"]
            return secrets
    return None


def api_key(record: Json) -> str | None:
    return (read_secrets(record) or {}).get("api_key")


def stored_values() -> list[str]:
    """Every secret on this host, longest first."""
    values: set[str] = set()
    with suppress(OSError):
        for folder in SECRETS.iterdir():
            if secrets := read_secrets({"secrets": folder.name}):
                values |= {secrets["api_key"] or "", *secrets["env"].values()}
    return sorted({line for value in values for line in value.splitlines() if line.strip()}, key=len, reverse=True)


def masked(text: str, values: Iterable[str]) -> str:
    for value in values:
        if len(value) >= SHORTEST_DISTINCT:
            text = text.replace(value, MASK)
        elif not is_switch(value):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", MASK, text)
    # llama.cpp prints the end of its key after four stars.
    return re.sub(r"(?<=: )\*{4}[^*\s]\S*", MASK, text)


def prune_secrets(records: Iterable[Json]) -> None:
    kept = {record.get("secrets") for record in with_formers(records)}
    for folder in SECRETS.glob("*"):
        if folder.name not in kept:
            shutil.rmtree(folder)
