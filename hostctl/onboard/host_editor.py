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
from hostctl.inventory.editing.text_file import TextFile
from hostctl.inventory.editing.yaml_text import Encrypted
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.inventory.reading import ansible_loader
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.origins import short_path
from hostctl.onboard.entries.draft import VaultReference
from hostctl.onboard.entries.tables import Tables, unused

SERVICES = "hostctl_services"


def own_variable(table: str, host: str) -> str:
    return f"{table}_{re.sub(r'[^A-Za-z0-9]', '_', host)}"


@dataclass
class HostEditor:
    access: InventoryOptions
    fleet: Fleet
    host: str
    file: Path
    """Where new entries go."""
    defined: Collection[str]
    """The host's variables, from whichever file."""
    files: dict[Path, TextFile] = field(default_factory=dict)

    @classmethod
    def open(cls, access: InventoryOptions, fleet: Fleet, host: str) -> "HostEditor":
        hostvars, _, loader = (
            ansible_loader.open_inventory(access, fleet.sources) if fleet.sources else (None, None, None)
        )
        raw = hostvars.raw_get(host) if hostvars else {}
        if not loader or not raw.get("inventory_dir"):
            raise InvalidInput("there is no inventory file to write to; start one with `hostctl init HOST`")
        folder = Path(raw["inventory_dir"], "host_vars")
        files = [Path(file) for file in loader.find_vars_files(str(folder), host)]
        readable = [file for file in files if not file.read_bytes().startswith(b"$ANSIBLE_VAULT")]
        if files and not readable and not (folder / host).is_dir():
            raise InvalidInput(f"{short_path(str(files[0]))} is encrypted as a whole; add the entry with ansible-vault")
        new = folder / host / "hostctl.yml" if (folder / host).is_dir() else folder / f"{host}.yml"
        own = [file for file in readable if SERVICES.encode() in file.read_bytes() or file.parent == folder]
        return cls(access, fleet, host, own[0] if own else new, set(raw))

    def variable_for(self, table: str) -> str:
        """A host's own variable hides one of the same name in group_vars, so it often needs another name."""
        root = self._root(self.file)
        own = own_variable(table, self.host)
        for variable in (table, own):
            pair = yaml_edit.pair_of(root, variable)
            if pair and (isinstance(pair[1], yaml.MappingNode) or pair[1].tag.endswith(":null")):
                return variable
        return table if table == SERVICES and table not in self.defined else unused(own, self.defined, "_")

    def add(self, tables: Tables) -> None:
        for table, entries in tables.by_variable().items():
            variable = self.variable_for(table)
            for name, entry in entries.items():
                self._set(self.file, [variable, name], entry)

    def has(self, name: str, entry: Mapping[str, Any]) -> bool:
        """Whether an earlier `add` wrote this very service, whatever its state is now."""
        text, path = self._text(self.file).text, [self.variable_for(SERVICES), name]
        return all(yaml_edit.with_key(text, [*path, key], entry[key]) == text for key in entry.keys() - {"state"})

    def rewrite(self, service: Service, keys: Mapping[str, Any]) -> None:
        """Sets these keys of an entry where it stands. None removes one."""
        where = service.where()
        file = Path(where.file).absolute() if where else self.file
        path = yaml_edit.path_to(self._root(file), service.name, (where and where.line) or 0) or []
        if not path and keys:
            raise HostctlError(f"the entry of {service.name} is not written out in a YAML file; move it to host_vars")
        for key, value in keys.items():
            if value is None:
                self._text(file).text = yaml_edit.without_key(self._text(file).text, [*path, key])
            else:
                self._set(file, [*path, key], value)

    def encrypt(self, references: Sequence[VaultReference]) -> list[VaultReference]:
        """Puts the secrets into Vault. Returns those left undefined, for want of a value or a Vault password."""
        passwords = VaultSecretsContext.current().secrets
        missing = []
        for reference in [each for each in references if each.variable not in self.defined]:
            if passwords and reference.value:
                label, password = passwords[0]
                sealed = VaultLib(passwords).encrypt(reference.value, password, vault_id=label)
                self._set(self.file, [reference.variable], Encrypted(sealed.decode()))
            else:
                missing.append(reference)
        return missing

    def save(self, services: Collection[str]) -> Fleet:
        """Writes the files. Nothing but these services of the host may read differently afterwards."""
        try:
            for file in self.files.values():
                file.save()
            fleet = ansible_loader.read(self.access, self.fleet.sources, with_secrets=False)
            expected = {f"{self.host}/{name}" for name in services}
            before, after = ({each.label: each for each in one.services()} for one in (self.fleet, fleet))
            if others := sorted({*before, *after} - expected - {k for k in before if before[k] == after.get(k)}):
                raise HostctlError(f"the edit would also change {', '.join(others)}, which shares its YAML")
            if hidden := sorted(expected - after.keys()):
                raise HostctlError(f"Ansible does not read {', '.join(hidden)} from {short_path(str(self.file))}")
        except BaseException as error:
            self.undo()
            if isinstance(error, HostctlError):
                raise HostctlError(f"nothing was written, since {error}") from error
            raise
        return fleet

    def undo(self) -> None:
        for file in self.files.values():
            file.restore()

    def _text(self, file: Path) -> TextFile:
        if file not in self.files:
            self.files[file] = TextFile.read(file)
        return self.files[file]

    def _root(self, file: Path) -> yaml.MappingNode | None:
        try:
            return yaml_edit.root_of(self._text(file).text)
        except (InvalidInput, yaml.YAMLError) as error:
            raise InvalidInput(f"{short_path(str(file))} cannot be edited: {error}") from None

    def _set(self, file: Path, path: Sequence[str], value: Any) -> None:
        self._text(file).text = yaml_edit.with_key(self._text(file).text, path, value)
