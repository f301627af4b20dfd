"""One host's hostctl_ variables, templated by Ansible into plain data, with the line of each key."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import EncryptedString
from ansible.template import Templar

from hostctl.inventory.model.problems import KeyPath, Problem
from hostctl.inventory.model.values import Location, Secret, is_secret_text
from hostctl.inventory.reading.origins import (
    VAULT_HINT,
    Position,
    TemplateInputs,
    is_from_encrypted_file,
    is_vault_error,
    is_vaulted,
    location_in,
    position_of,
)
from hostctl.inventory.reading.vars_files import DEEPEST, MOST_VALUES, TOO_LARGE

RUN_VARIABLE = "hostctl_run"
IN_THE_CLEAR = "comes from Vault, and would be written in the clear; use api_key or secret_env"


class TooLarge(Exception):
    pass


def is_ours(variable: object) -> bool:
    """Whether it is meant for hostctl, even if misspelt."""
    return bool(re.match("hostctl[_-]", str(variable).lower())) and variable != RUN_VARIABLE


def is_secret(path: KeyPath) -> bool:
    return path == ("hostctl_hf_token",) or path[2:] == ("api_key",) or (len(path) == 4 and path[2] == "secret_env")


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
    _count: int = 0

    def read(self, raw: Mapping[str, Any]) -> None:
        try:
            self.values = self._plain({key: value for key, value in raw.items() if is_ours(key)}, (), [])
        except TooLarge as error:
            self._report(error.args[0], TOO_LARGE)

    def _plain(self, value: Any, path: KeyPath, decrypted: list[str]) -> Any:
        """`decrypted` is what Vault gave to the template that this value is a part of."""
        self._count += 1
        if self._count > MOST_VALUES or len(path) > DEEPEST:
            raise TooLarge(path[:1])
        needs_ansible = isinstance(value, EncryptedString) or (isinstance(value, str) and "{" in value)
        if is_secret(path) and not self.with_secrets and (needs_ansible or is_secret_text(value)):
            return Secret()
        if needs_ansible:
            value, more = self._templated(value, path)
            decrypted = decrypted + more
        if isinstance(value, Mapping):
            return {_untagged(key): self._child(value, key, path, decrypted) for key in value}
        if isinstance(value, list | tuple):
            return [self._child(value, index, path, decrypted) for index in range(len(value))]
        if isinstance(value, set | bytes):
            return self._report(path, "is a !!set or !!binary, which hostctl does not read; write a list or text")
        if not is_secret(path) and (is_vaulted(value) or any(text in str(value) for text in decrypted)):
            return self._report(path, IN_THE_CLEAR)
        return _untagged(value)

    def _child(self, container: Any, key: Any, parent: KeyPath, decrypted: list[str]) -> Any:
        path, value = (*parent, _untagged(key)), container[key]
        if location := location_in(container, key):
            self.origins[path] = location
        return self._plain(value, path, decrypted)

    def _templated(self, template: Any, path: KeyPath) -> tuple[Any, list[str]]:
        inputs = TemplateInputs()
        try:
            with inputs:
                value = self.templar.template(template)
        except AnsibleError as error:
            return self._report(path, _explain(error, secret=is_secret(path))), []
        for number in (each for each in inputs.values if isinstance(each, int | float)):
            if position := position_of(number):
                self.borrowed[position] = path
        if is_secret(path):
            # Null would remove the key, and leave the service open.
            return ("" if value is None else value), []
        decrypted = [str(each) for each in inputs.values if is_vaulted(each)]
        unsealed = [] if is_from_encrypted_file(template) else list(filter(is_from_encrypted_file, inputs.values))
        if isinstance(value, Mapping | list | tuple):
            return value, [text for each in (*decrypted, *unsealed) if (text := str(each).strip())]
        if decrypted or unsealed:
            return self._report(path, IN_THE_CLEAR), []
        return value, []

    def _report(self, path: KeyPath, message: str) -> Secret | str:
        """Returns a stand-in for the value."""
        location = next((self.origins[path[:n]] for n in range(len(path), 0, -1) if path[:n] in self.origins), None)
        self.problems.append(Problem(message, ".".join(map(str, path[1:] or path)), location, self.host))
        return Secret() if is_secret(path) else ""


def _untagged(value: Any) -> Any:
    if isinstance(value, bool) or value is None:
        return value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, str):
        return str.__str__(value)
    return int(value) if isinstance(value, int) else float(value) if isinstance(value, float) else value


def _explain(error: AnsibleError, *, secret: bool) -> str:
    if is_vault_error(error):
        return VAULT_HINT
    cause = str(error).rstrip(".")
    if undefined := re.search(r"'[\w.]+' is undefined", cause):
        return f"{undefined[0]}; define it, or write !unsafe before the value if the braces are meant as text"
    # The message of a syntax error quotes the template, which here may be the secret itself.
    cause = "is no valid template" if secret else cause
    return f"{cause}; if the braces are meant as text, write !unsafe before the value"
