"""Where new files can go, so that Ansible reads them and they hide nothing that is there."""

import ipaddress
import os
import re
import textwrap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.template import Templar

from hostctl import engines
from hostctl.errors import InvalidInput
from hostctl.inventory.model.build import HostBuilder, table_of
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.reading import ansible_loader
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.origins import short_path
from hostctl.inventory.reading.variables import HostVariables
from hostctl.inventory.reading.vars_files import GROUP
from hostctl.onboard.entries.tables import unused
from hostctl.onboard.init import text

_TARGET = re.compile(
    r"(?:ssh://)?(?:(?P<user>[^\s/:-][^\s/:]*)@)?"
    r"(?:(?P<bare>[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*)|(?P<host>\w[\w.-]*|\[[0-9a-fA-F:]+\])(?::(?P<port>\d{1,5}))?/?)"
)
_SHARED_TABLES = ("hostctl_runtimes", "hostctl_models")
_SYSTEM_INVENTORY = "/etc/ansible/hosts"


@dataclass(frozen=True)
class Newcomer:
    host: Host
    connection: Mapping[str, Any] | None
    """Its Ansible variables. None for a host that the inventory has."""
    variables: Collection[str] = ()
    folder: Path | None = None
    is_nameless: bool = False
    """It was given by its address, so it takes the name that it calls itself."""

    @property
    def is_described(self) -> bool:
        return any(table_of(variable) in ("hostctl_gpus", "hostctl_services") for variable in self.variables)


@dataclass(frozen=True)
class Layout:
    access: InventoryOptions
    root: Path
    """The inventory's folder or file, which may not exist yet."""
    fleet: Fleet
    hosts: Any
    groups: Mapping[str, list[str]]
    loader: Any

    @classmethod
    def find(cls, access: InventoryOptions, targets: Collection[str]) -> "Layout":
        configured, origin = constants.config.get_config_value_and_origin("DEFAULT_HOST_LIST")
        named = [*access.sources] or ([] if origin == "default" else [*configured])
        if any("," in source for source in named):
            raise InvalidInput("-i names a list of hosts here; give the hosts to init itself, and leave -i out")
        roots = [Path(source).expanduser().absolute() for source in named or ["inventory"]]
        sources = tuple(str(root) for root in roots if root.is_file() or any(root.glob("*")))
        if not named and not sources and Path(_SYSTEM_INVENTORY).exists():
            system = cls.find(replace(access, sources=(_SYSTEM_INVENTORY,)), targets)
            if any(target in system.hosts for target in targets):
                return system
        hostvars, groups, loader = ansible_loader.open_inventory(access, sources or ("localhost,",))
        fleet = ansible_loader.read(access, sources, with_secrets=False) if sources else Fleet(hosts={})
        hosts = {name: hostvars.raw_get(name) for name in groups["all"]} if sources else {}
        return cls(access, roots[0], fleet, hosts, groups, loader)

    def newcomer(self, target: str) -> Newcomer:
        match = _TARGET.fullmatch(target)
        name = (match["bare"] or match["host"].strip("[]")) if match else target
        if name in self.hosts:
            raw = self.hosts[name]
            known = self.fleet.hosts.get(name) or self._host(name, raw)
            return Newcomer(known, None, set(raw), Path(raw["inventory_dir"]))
        if not match:
            raise InvalidInput(f"{target} is no host; write it as for ssh: name, user@name or ssh://user@name:port")
        if self.root.is_file():
            raise InvalidInput(f"{short_path(str(self.root))} has no host {name}, and init edits no file; add it there")
        given = {"ansible_user": match["user"], "ansible_port": match["port"] and int(match["port"])}
        if target == "localhost":
            given = {"ansible_connection": "local"}
        elif _is_address(name):
            given = {"ansible_host": name, **given}
        connection = {key: value for key, value in given.items() if value}
        shared = self._shared_variables()
        is_nameless = target == "localhost" or _is_address(name)
        return Newcomer(self._host(name, shared | connection), connection, set(shared), self.root, is_nameless)

    def _shared_variables(self) -> dict[str, Any]:
        """What a new host will get from group_vars."""
        folder = str(self.root / "group_vars")
        variables: dict[str, Any] = {}
        for file in [file for group in ("all", GROUP) for file in self.loader.find_vars_files(folder, group)]:
            variables |= self.loader.load_from_file(file, trusted_as_template=True) or {}
        return {key: value for key, value in variables.items() if table_of(key) != "hostctl_gpus"}

    def _host(self, name: str, variables: Mapping[str, Any]) -> Host:
        templar = Templar(self.loader, {"inventory_hostname": name, **variables})
        # The runtimes and models that it shares with others are used again, and their names avoided.
        shared = HostVariables(name, templar, with_secrets=False)
        shared.read({key: value for key, value in variables.items() if table_of(key) in _SHARED_TABLES})
        connection = ansible_loader.read_connection(self.access, False, name, templar)
        return HostBuilder(name, shared.values, {}, engines.NAMES).build(connection)

    def files_for(self, hosts: Mapping[str, tuple[Newcomer, str]], notes: list[str]) -> dict[Path, str]:
        """The files for these hosts and their variables. What no new file can do is added to `notes`."""
        is_file = self.root.is_file() or (self.root.suffix in (".yml", ".yaml") and not self.root.exists())
        # Without the group, the fleet is the hosts that declare cards, and starting it would drop them.
        group = GROUP if GROUP in self.groups or not self.fleet.hosts else "all"
        outside = [name for name in hosts if GROUP in self.groups and name not in self.groups[GROUP]]
        listed = {name: each.connection or {} for name, (each, _) in hosts.items() if each.connection is not None}
        files = self._config(notes)
        if self.root.is_file():
            notes += [f"Add {name} to the group {GROUP} in {short_path(str(self.root))}." for name in outside]
        elif listed := {name: {} for name in outside} | listed:
            files[self.root if is_file else self._free("hosts")] = text.hosts_file(group, listed)
        folder = self.root.parent if is_file else self.root
        if not self.hosts and not self.loader.find_vars_files(str(folder / "group_vars"), "all"):
            files[folder / "group_vars/all.yml"] = text.SHARED_VARIABLES
        for name, (newcomer, variables) in hosts.items():
            files |= self._variables_file(name, folder if is_file else newcomer.folder or folder, variables, notes)
        return files

    def _variables_file(self, name: str, folder: Path, variables: str, notes: list[str]) -> dict[Path, str]:
        existing = self.loader.find_vars_files(str(folder / "host_vars"), name)
        if (folder / "host_vars" / name).is_dir():
            return {self._free("hostctl", folder / "host_vars" / name): variables}
        if not existing:
            return {folder / "host_vars" / f"{name}.yml": variables}
        # Ansible reads one file for each host, and a folder beside that file would hide it.
        if self.root.is_dir():
            inline = f"all:\n  hosts:\n    {name}:\n{textwrap.indent(variables, ' ' * 6)}"
            return {self._free(f"hostctl-{name}"): inline}
        aside = self._free(f"{name}.hostctl", folder / "host_vars")
        there, here = short_path(existing[0]), short_path(str(aside))
        notes.append(f"{there} exists, and Ansible reads one file for a host. To finish: cat {here} >>{there}")
        return {aside: "\n" + variables}

    def _free(self, stem: str, folder: Path | None = None) -> Path:
        folder = folder or self.root
        return folder / f"{unused(stem, [file.name.removesuffix(file.suffix) for file in folder.glob('*')])}.yml"

    def _config(self, notes: list[str]) -> dict[Path, str]:
        """None where it would hide the settings of another."""
        current = Path(constants.CONFIG_FILE) if constants.CONFIG_FILE else None
        has_settings = current and re.search(r"^\w+\s*[=:]", current.read_text(errors="replace"), re.MULTILINE)
        if not has_settings and not Path("ansible.cfg").exists():
            return {Path("ansible.cfg").absolute(): text.ansible_cfg(os.path.relpath(self.root))}
        if str(self.root) not in constants.DEFAULT_HOST_LIST:
            notes.append(f"{current or 'ansible.cfg'} was kept. Give it `inventory = {self.root}`, or pass that to -i.")
        return {}


def _is_address(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        return False
