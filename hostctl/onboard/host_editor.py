"""Adds entries to a host's variables, and keeps the edit only if the inventory then reads as intended."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from ansible.parsing.vault import VaultLib, VaultSecretsContext

from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing import yaml_edit
from hostctl.inventory.editing.entries import find_entry
from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.editing.yaml_text import Encrypted, VaultReference
from hostctl.inventory.model.fleet import Fleet, Host, Service
from hostctl.inventory.reading import ansible_loader
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.paths import short_path
from hostctl.onboard.entries.names import unused_name
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.parsers.unknown import plain_values

_SERVICES = "hostctl_services"
_NO_INVENTORY = "there is no inventory file to write to; start one with `hostctl init HOST`"


def own_variable(table: str, host_name: str) -> str:
    """Return the name under which a host adds to a table without hiding the one in group_vars."""
    return f"{table}_{re.sub(r'[^A-Za-z0-9]', '_', host_name)}"


@dataclass
class HostEditor:
    options: InventoryOptions
    fleet: Fleet
    """As it was before the edit."""
    host: Host
    file: Path
    """Where new entries go."""
    defined: Collection[str]
    """The host's variables, from whichever file."""
    edit: PendingEdit = field(default_factory=PendingEdit)

    @classmethod
    def open(cls, options: InventoryOptions, fleet: Fleet, host_name: str) -> "HostEditor":
        if not fleet.sources:
            raise InvalidInput(_NO_INVENTORY)
        host = fleet.host(host_name)
        hostvars, _, loader = ansible_loader.open_inventory(options, fleet.sources)
        variables = hostvars.raw_get(host.name)
        if not variables.get("inventory_dir"):
            raise InvalidInput(_NO_INVENTORY)
        folder = Path(variables["inventory_dir"], "host_vars")
        existing = [Path(file) for file in loader.find_vars_files(str(folder), host.name)]
        return cls(options, fleet, host, _choose_file(folder, host.name, existing), set(variables))

    def variable_for(self, table: str) -> str:
        """Return the variable that takes a table's new entries.

        A host's own variable hides one of the same name in group_vars, so it often needs another name.
        """
        root = self.edit.parse(self.file)
        own = own_variable(table, self.host.name)
        for variable in (table, own):
            pair = yaml_edit.find_pair(root, variable)
            if pair and (isinstance(pair.target, yaml.MappingNode) or pair.target.tag.endswith(":null")):
                return variable
        if table == _SERVICES and table not in self.defined:
            return table
        return unused_name(own, self.defined, "_")

    def add(self, tables: Tables) -> None:
        for variable, value in tables.host_variables.items():
            self.edit.set_key(self.file, [variable], plain_values(value))
        for table, entries in tables.by_variable().items():
            variable = self.variable_for(table)
            for name, entry in entries.items():
                self.edit.set_key(self.file, [variable, name], plain_values(entry))

    def has(self, name: str, entry: Mapping[str, Any]) -> bool:
        """Whether an earlier `add` wrote this very service, whatever its state is now."""
        text = self.edit.text(self.file)
        path = [self.variable_for(_SERVICES), name]
        keys = entry.keys() - {"state"}
        return all(yaml_edit.with_key(text, [*path, key], plain_values(entry[key])) == text for key in keys)

    def rewrite(self, service: Service, keys: Mapping[str, Any]) -> None:
        """Set these keys of an entry where it stands. None removes a key, or is a null where there is a default."""
        file, path = find_entry(self.edit, service)
        defaults = {setting[0] for setting in self.host.default_settings}
        for key, value in keys.items():
            if value is None and key not in defaults:
                self.edit.remove_key(file, [*path, key])
            else:
                self.edit.set_key(file, [*path, key], plain_values(value))

    def written_keys(self, service: Service) -> list[str]:
        """Return the keys that stand in the service's own entry."""
        file, path = find_entry(self.edit, service)
        root = self.edit.parse(file)
        places = {key: where.line for key, where in service.origins.items() if where.line}
        found = [each for key, line in places.items() for each in yaml_edit.find_keys(root, key, line)]
        return [each.path[-1] for each in found if each.path[:-1] == path]

    def encrypt(self, references: Sequence[VaultReference]) -> list[VaultReference]:
        """Put the secrets into Vault, and return those left undefined for want of a value or a Vault password."""
        passwords = VaultSecretsContext.current().secrets
        undefined = []
        for reference in references:
            if reference.variable in self.defined:
                continue
            if passwords and reference.value:
                vault_id, password = passwords[0]
                encrypted = VaultLib(passwords).encrypt(reference.value, password, vault_id=vault_id)
                self.edit.set_key(self.file, [reference.variable], Encrypted(encrypted.decode()))
            else:
                undefined.append(reference)
        return undefined

    def save(self, services: Collection[str]) -> None:
        """Write the files, unless anything but these services of the host would read differently afterwards."""
        try:
            self.edit.save()
            self._verify({f"{self.host.name}/{name}" for name in services})
        except HostctlError as error:
            self.edit.restore()
            raise HostctlError(f"nothing was written, since {error}") from error
        except BaseException:
            self.edit.restore()
            raise

    def _verify(self, edited_labels: set[str]) -> None:
        saved = ansible_loader.read(self.options, self.fleet.sources, with_secrets=False)
        before = {service.label: service for service in self.fleet.services()}
        after = {service.label: service for service in saved.services()}
        changed = {label for label in before | after if before.get(label) != after.get(label)}
        if others := sorted(changed - edited_labels):
            raise HostctlError(f"the edit would also change {', '.join(others)}, which shares its YAML")
        if hidden := sorted(edited_labels - after.keys()):
            raise HostctlError(f"Ansible does not read {', '.join(hidden)} from {short_path(str(self.file))}")


def _choose_file(host_vars: Path, host_name: str, existing: Sequence[Path]) -> Path:
    """Return the host's one file, or the one in its folder that has its services, or else a new one."""
    for file in existing:
        content = file.read_bytes()
        is_encrypted = content.startswith(b"$ANSIBLE_VAULT")
        if not is_encrypted and (file.parent == host_vars or _SERVICES.encode() in content):
            return file
    if (host_vars / host_name).is_dir():
        return host_vars / host_name / "hostctl.yml"
    if existing:
        raise InvalidInput(f"{short_path(str(existing[0]))} is encrypted as a whole; add the entry with ansible-vault")
    return host_vars / f"{host_name}.yml"
