"""Where a value came from, by the tags that Ansible puts on it. All use of Ansible's internals is here."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin, VaultedValue
from ansible._internal._templating._access import NotifiableAccessContextBase
from ansible.errors import AnsibleError

from hostctl.inventory.model.values import Location

VAULT_HINT = "is encrypted with Ansible Vault; give the right password with --ask-vault-pass or --vault-password-file"

Position = tuple[Location, int]
"""A line and a column, both from 1."""


class TemplateInputs(NotifiableAccessContextBase):  # type: ignore[misc]
    """Collects the single values that templates read while it is entered."""

    _type_interest = frozenset({Origin, VaultedValue})

    def __init__(self) -> None:
        self.values: list[Any] = []

    def _notify(self, value: Any) -> None:
        if not isinstance(value, dict | list | tuple):
            self.values.append(value)


def location_of(value: Any) -> Location | None:
    origin = value if isinstance(value, Origin) else Origin.get_tag(value)
    return Location(short_path(origin.path), origin.line_num) if origin and origin.path else None


def location_in(container: Any, key: Any) -> Location | None:
    """The line of a key, or of an item of a list."""
    tags = [Origin.get_tag(each) for each in (key, container, container[key])]
    lines = [tag.line_num for tag in tags if tag and tag.line_num]
    # A key that overrides one merged in with << keeps the line of the anchor's, and only its value has its own.
    overrides = len(lines) == 3 and lines[0] < lines[1] <= lines[2]
    return (None if overrides else location_of(key)) or location_of(container[key])


def position_of(value: Any) -> Position | None:
    location = location_of(value)
    return (location, Origin.get_tag(value).col_num) if location else None


def short_path(path: str) -> str:
    return _seen_from(os.getcwd(), str(path))  # noqa: PTH109 (it is asked for every key, and a Path is slow)


@cache
def _seen_from(folder: str, path: str) -> str:
    relative = os.path.relpath(path, folder)
    return path if relative.startswith("..") else relative


def is_vaulted(value: Any) -> bool:
    return bool(VaultedValue.is_tagged_on(value))


def is_from_encrypted_file(value: Any) -> bool:
    if not (location := location_of(value)):
        return False
    with Path(location.file).open("rb") as stream:
        return stream.read(14) == b"$ANSIBLE_VAULT"


def is_vault_error(error: AnsibleError) -> bool:
    return "vault" in type(error).__name__.lower() or "decrypt" in str(error).lower()
