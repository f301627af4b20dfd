"""Where a value came from, by the tags that Ansible puts on it. All use of Ansible's internals is here."""

from pathlib import Path
from typing import Any

from ansible._internal._datatag._tags import Origin, VaultedValue
from ansible._internal._templating._access import NotifiableAccessContextBase
from ansible.errors import AnsibleError

from hostctl.inventory.model.values import Location
from hostctl.inventory.reading.paths import short_path

VAULT_HINT = "is encrypted with Ansible Vault; give the right password with --ask-vault-pass or --vault-password-file"
_VAULT_HEADER = b"$ANSIBLE_VAULT"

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


def with_origin(content: bytes, file: str) -> Any:
    """Return the content tagged as Ansible tags what it reads from that file."""
    return Origin(path=file).tag(content)


def find_location(value: Any) -> Location | None:
    origin = value if isinstance(value, Origin) else Origin.get_tag(value)
    if origin is None or not origin.path:
        return None
    return Location(short_path(origin.path), origin.line_num)


def find_key_location(container: Any, key: Any) -> Location | None:
    """Return the line of a mapping's key, or of a list's item."""
    value = container[key]
    key_line, container_line, value_line = map(_line_number, (key, container, value))
    # A key that overrides one merged in with << keeps the line of the anchor's, and only its value has its own.
    if key_line and container_line and value_line and key_line < container_line <= value_line:
        return find_location(value)
    return find_location(key) or find_location(value)


def _line_number(value: Any) -> int | None:
    origin = Origin.get_tag(value)
    return int(origin.line_num) if origin and origin.line_num else None


def find_position(value: Any) -> Position | None:
    location = find_location(value)
    return (location, Origin.get_tag(value).col_num) if location else None


def is_vaulted(value: Any) -> bool:
    return bool(VaultedValue.is_tagged_on(value))


def is_from_encrypted_file(value: Any) -> bool:
    location = find_location(value)
    if location is None:
        return False
    with Path(location.file).open("rb") as stream:
        return stream.read(len(_VAULT_HEADER)) == _VAULT_HEADER


def is_vault_error(error: AnsibleError) -> bool:
    return "vault" in type(error).__name__.lower() or "decrypt" in str(error).lower()
