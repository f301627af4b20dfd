"""The inventory entry of a pasted command. Its host keeps that during the trial, since no file does."""

import os
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Any

from ansible.template import trust_as_template

from hostctl.agent.frozen import frozen
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.yaml_text import VaultReference
from hostctl.inventory.model.fleet import DISABLED, Fleet, Host
from hostctl.inventory.reading import ansible_loader
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.from_command import parse_command
from hostctl.onboard.host_editor import HostEditor
from hostctl.onboard.import_ import build_entries
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.imported import ImportContext
from hostctl.onboard.parsers.unknown import plain_values

# In a stored entry, a mapping with only this key stands for a secret, and names its variable.
_SECRET_KEY = "!vault"


@frozen(kw_only=True)
class PastedEntry:
    """Its mappings are YAML values, with a VaultReference for each secret."""

    name: str
    runtime: dict[str, Any]
    model: dict[str, Any]
    service: dict[str, Any]
    shared_runtime: str | None = None
    host_variables: dict[str, Any] = field(default_factory=dict)

    def tables(self, host: Host, state: str) -> Tables:
        """Return what to add to the host's variables."""
        tables = Tables(host, host_variables=dict(self.host_variables))
        draft = Draft(self.name, self.runtime, self.model, self.service, shared_runtime=self.shared_runtime)
        tables.add(draft, state=state)
        return tables

    @property
    def references(self) -> list[VaultReference]:
        found: list[VaultReference] = []
        _replace_secrets(vars(self), found.append)
        return list(dict.fromkeys(found))

    def to_stored(self) -> dict[str, Any]:
        stored: dict[str, Any] = _replace_secrets(vars(self), lambda secret: {_SECRET_KEY: secret.variable})
        return stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "PastedEntry":
        return cls(**_restore_references(stored))


def read_pasted(
    words: Sequence[str], editor: HostEditor, gpu: str | None, name: str | None
) -> tuple[PastedEntry, list[str]]:
    """Return the entry that `import` would write for a command, and its warnings. Raise if it would write none."""
    # Its paths are the host's, so none is looked up on this machine.
    result = parse_command(words, ImportContext(environ=os.environ))
    if not result.services:
        raise InvalidInput(
            "that command starts no engine that hostctl knows, such as llama.cpp, vLLM, SGLang or Ollama. Any other "
            "program can be written into the inventory as a disabled service with `engine: command`, and tried by name."
        )
    if len(result.services) > 1 or result.proxy:
        raise InvalidInput("that starts several models; try one at a time, or use `hostctl import`")
    host = editor.host
    if name in host.services:
        raise InvalidInput(
            f"{host.name} has a service named {name}; choose another --name, or run `hostctl try {name}`"
        )
    if gpu:
        editor = replace(editor, host=replace(host, gpus={gpu: host.gpus[gpu]}))
    entries = build_entries(result, name, editor)
    ((source, draft),) = entries.drafts
    if gpu:
        _put_on_gpu(draft, gpu)
    reasons = [*entries.obstacles, *report.printable(entries.faults, source)]
    reasons += report.printable((f"{each} has no value" for each in draft.unknowns), source)
    reasons += [f"it gives no value for {each.variable}" for each in entries.references if each.value is None]
    if reasons:
        listed = "".join(f"\n  {reason}" for reason in reasons)
        raise HostctlError(f"nothing was tried, since it would not run as the command does:{listed}")
    entry = PastedEntry(
        name=draft.name,
        runtime=plain_values(draft.runtime),
        model=plain_values(draft.model),
        service=plain_values(draft.service),
        shared_runtime=draft.shared_runtime,
        host_variables=plain_values(entries.tables.host_variables),
    )
    return entry, [*report.printable(result.warnings), *report.remarks(source, draft)]


def read_with_entry(
    options: InventoryOptions, fleet: Fleet, host: str, entry: PastedEntry, *, with_secrets: bool
) -> Fleet:
    """Return the fleet as it would be read if the host had the entry, disabled. No file is touched."""
    return read_with_entries(options, fleet, [(host, entry)], with_secrets=with_secrets)


def read_with_entries(
    options: InventoryOptions, fleet: Fleet, entries: Sequence[tuple[str, PastedEntry]], *, with_secrets: bool
) -> Fleet:
    """Do the same for several entries, each with the name of its host."""
    by_host: dict[str, dict[str, Any]] = {}
    for host, entry in entries:
        tables = entry.tables(fleet.hosts[host], DISABLED)
        variables = by_host.setdefault(host, {})
        variables.update(tables.host_variables)
        for table, new_entries in tables.by_variable().items():
            variables.setdefault(f"{table}_on_trial_only", {}).update(new_entries)
    added = _replace_secrets(by_host, _value_or_template)
    return ansible_loader.read(options, fleet.sources, with_secrets=with_secrets, added=added)


def _put_on_gpu(draft: Draft, gpu: str) -> None:
    """The card that the user has named settles every doubt about the one that the command selects."""
    draft.service["gpus"] = [gpu]
    for remarks in (draft.warnings, draft.guesses, draft.obstacles):
        remarks[:] = [remark for remark in remarks if remark not in draft.gpu_doubts]


def _value_or_template(secret: VaultReference) -> str:
    if secret.value is not None:
        return secret.value
    template: str = trust_as_template(f"{{{{ {secret.variable} }}}}")
    return template


def _replace_secrets(value: Any, replacement: Callable[[VaultReference], Any]) -> Any:
    if isinstance(value, VaultReference):
        return replacement(value)
    if isinstance(value, dict):
        return {key: _replace_secrets(item, replacement) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_secrets(item, replacement) for item in value]
    return value


def _restore_references(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {_SECRET_KEY}:
        return VaultReference(value[_SECRET_KEY])
    if isinstance(value, dict):
        return {key: _restore_references(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_restore_references(item) for item in value]
    return value
