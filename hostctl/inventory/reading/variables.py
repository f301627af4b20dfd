"""One host's hostctl_ variables, templated by Ansible into plain data, with the line of each key."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString
from ansible.template import Templar

from hostctl.inventory.model.defaults import keys_within_entry
from hostctl.inventory.model.problems import KeyPath, Problem, describe_key_path
from hostctl.inventory.model.values import Location, Secret, is_secret_text
from hostctl.inventory.reading.origins import (
    VAULT_HINT,
    Position,
    TemplateInputs,
    find_key_location,
    find_position,
    is_from_encrypted_file,
    is_vault_error,
    is_vaulted,
)
from hostctl.inventory.reading.vars_files import DEEPEST, MOST_VALUES, TOO_LARGE

RUN_VARIABLE = "hostctl_run"
IN_THE_CLEAR = "comes from Vault, and would be written in the clear; use api_key or secret_env"


class VariableTooLarge(Exception):
    def __init__(self, variable: KeyPath) -> None:
        self.variable = variable


def is_ours(variable: object) -> bool:
    """Whether it is meant for hostctl, even if misspelt."""
    return str(variable).lower().startswith(("hostctl_", "hostctl-")) and variable != RUN_VARIABLE


def is_secret(path: KeyPath) -> bool:
    match path:
        case ("hostctl_hf_token",) | ("hostctl_gateway", "api_keys", _):
            return True
        case ("hostctl_notify", "url") | ("hostctl_notify", "command", _):
            return True
    match keys_within_entry(path):
        case ("api_key",) | ("api_key", _) | ("secret_env", _):
            return True
        case _:
            return False


@dataclass
class HostVariables:
    """Without `with_secrets` no secret is decrypted, so reading needs no Vault password and a cache gets none."""

    host: str
    templar: Templar
    with_secrets: bool
    values: dict[str, Any] = field(default_factory=dict)
    origins: dict[KeyPath, Location] = field(default_factory=dict)
    borrowed: dict[Position, KeyPath] = field(default_factory=dict)
    """Where each number is written that a template read, and the key that it went into."""
    problems: list[Problem] = field(default_factory=list)
    _values_read: int = 0

    def read(self, raw: Mapping[str, Any]) -> None:
        try:
            self.values = self._to_plain({key: value for key, value in raw.items() if is_ours(key)}, (), [])
        except VariableTooLarge as error:
            self._report(error.variable, TOO_LARGE)

    def _to_plain(self, value: Any, path: KeyPath, decrypted: list[str]) -> Any:
        """Return the value with its templates rendered, and without Ansible's tags.

        `decrypted` is what Vault gave to the template that this value is a part of.
        """
        self._values_read += 1
        if self._values_read > MOST_VALUES or len(path) > DEEPEST:
            raise VariableTooLarge(path[:1])
        needs_ansible = isinstance(value, EncryptedString) or (isinstance(value, str) and "{" in value)
        if is_secret(path) and not self.with_secrets and (needs_ansible or is_secret_text(value)):
            return Secret()
        if needs_ansible:
            value, more = self._render(value, path)
            decrypted = decrypted + more
        if isinstance(value, Mapping):
            return {_untagged(key): self._read_child(value, key, path, decrypted) for key in value}
        if isinstance(value, list | tuple):
            return [self._read_child(value, index, path, decrypted) for index in range(len(value))]
        if isinstance(value, set | bytes):
            return self._report(path, "is a !!set or !!binary, which hostctl does not read; write a list or text")
        if not is_secret(path) and (is_vaulted(value) or any(text in str(value) for text in decrypted)):
            return self._report(path, IN_THE_CLEAR)
        return _untagged(value)

    def _read_child(self, container: Any, key: Any, parent: KeyPath, decrypted: list[str]) -> Any:
        path = (*parent, _untagged(key))
        if location := find_key_location(container, key):
            self.origins[path] = location
        return self._to_plain(container[key], path, decrypted)

    def _render(self, template: Any, path: KeyPath) -> tuple[Any, list[str]]:
        """Return the template's value, and the texts from Vault that may have gone into its parts."""
        inputs = TemplateInputs()
        try:
            with inputs:
                value = self.templar.template(template)
        except AnsibleError as error:
            return self._report(path, _explain(error, secret=is_secret(path))), []
        for source in inputs.values:
            if isinstance(source, int | float) and (position := find_position(source)):
                self.borrowed[position] = path
        if is_secret(path) and isinstance(value, list | tuple):
            # Without the secrets, such a template would be taken for one key.
            return self._report(path, "gives a list; write the list itself, with a template for each key"), []
        if is_secret(path):
            # Null would remove the key, and leave the service open.
            return ("" if value is None else value), []
        from_vault = [source for source in inputs.values if is_vaulted(source)]
        # In a file that is encrypted whole, one ordinary value may well be made from another.
        if not is_from_encrypted_file(template):
            from_vault += [source for source in inputs.values if is_from_encrypted_file(source)]
        if isinstance(value, Mapping | list | tuple):
            texts = [str(source).strip() for source in from_vault]
            return value, [text for text in texts if text]
        if from_vault:
            return self._report(path, IN_THE_CLEAR), []
        return value, []

    def _report(self, path: KeyPath, message: str) -> Secret | str:
        """Add a problem, and return a stand-in for the value."""
        self.problems.append(Problem(message, describe_key_path(path), self._nearest_origin(path), self.host))
        return Secret() if is_secret(path) else ""

    def _nearest_origin(self, path: KeyPath) -> Location | None:
        while path and path not in self.origins:
            path = path[:-1]
        return self.origins.get(path)


def _untagged(value: Any) -> Any:
    """Return a value of Python's own type in place of Ansible's subclass of it. A date becomes text."""
    if isinstance(value, bool) or value is None:
        return value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    return value


def _explain(error: AnsibleError, *, secret: bool) -> str:
    if is_vault_error(error):
        return VAULT_HINT
    cause = str(error).rstrip(".")
    if undefined := re.search(r"'[\w.]+' is undefined", cause):
        return f"{undefined[0]}; define it, or write !unsafe before the value if the braces are meant as text"
    if secret:  # The message of a syntax error quotes the template, which here may be the secret itself.
        cause = "is no valid template"
    return f"{cause}; if the braces are meant as text, write !unsafe before the value"
