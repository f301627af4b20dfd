"""The inventory that `init` adds to, which may not exist yet, and what it knows of each host."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar

from hostctl import engines
from hostctl.agent.frozen import frozen
from hostctl.errors import InvalidInput
from hostctl.inventory.model.build import HostBuilder, table_for_variable
from hostctl.inventory.model.defaults import DEFAULTS
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.reading import ansible_loader
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.paths import short_path
from hostctl.inventory.reading.variables import HostVariables
from hostctl.inventory.reading.vars_files import GROUP
from hostctl.onboard.init.targets import SshTarget

_SHARED_TABLES = ("hostctl_runtimes", "hostctl_models")
_SYSTEM_INVENTORY = "/etc/ansible/hosts"


@frozen(kw_only=True)
class NewHost:
    """A host that `init` was asked to describe."""

    host: Host
    connection: Mapping[str, Any] | None
    """The Ansible variables that reach it. It is None for a host that the inventory lists already."""
    variables: Collection[str]
    """The names of the variables that it has, or will get from its groups."""
    folder: Path
    """The folder that has, or will have, its host_vars."""
    is_nameless: bool = False
    """It was given by its address, so it takes the name that it calls itself."""

    @property
    def is_described(self) -> bool:
        return any(table_for_variable(variable) in ("hostctl_gpus", "hostctl_services") for variable in self.variables)


@frozen
class ExistingInventory:
    options: InventoryOptions
    root: Path
    """The inventory's folder or file."""
    fleet: Fleet
    hosts: Mapping[str, Mapping[str, Any]]
    """The variables of each of Ansible's hosts, whether or not it belongs to the fleet."""
    groups: Mapping[str, list[str]]
    loader: DataLoader

    @classmethod
    def find(cls, options: InventoryOptions, targets: Collection[str]) -> "ExistingInventory":
        """Return the one that was named, or else ./inventory, or else the system's if that lists one of the targets."""
        named = _named_sources(options)
        roots = [Path(source).expanduser().absolute() for source in named or ["inventory"]]
        sources = tuple(str(root) for root in roots if root.is_file() or any(root.glob("*")))
        if sources:
            hostvars, groups, loader = ansible_loader.open_inventory(options, sources)
            fleet = ansible_loader.read(options, sources, with_secrets=False)
            hosts = {name: hostvars.raw_get(name) for name in groups["all"]}
            return cls(options, roots[0], fleet, hosts, groups, loader)
        if not named and Path(_SYSTEM_INVENTORY).exists():
            system = cls.find(replace(options, sources=(_SYSTEM_INVENTORY,)), targets)
            if any(target in system.hosts for target in targets):
                return system
        # Ansible gives a loader only with some inventory.
        _, groups, loader = ansible_loader.open_inventory(options, ("localhost,",))
        return cls(options, roots[0], Fleet(hosts={}), {}, groups, loader)

    def look_up(self, text: str) -> NewHost:
        """Return the host that an argument of `init` names."""
        if text in self.hosts:
            return self._listed_host(text)
        target = SshTarget.parse(text)
        if target.name in self.hosts:
            return self._listed_host(target.name)
        if self.root.is_file():
            file = short_path(str(self.root))
            raise InvalidInput(f"{file} has no host {target.name}, and init edits no file; add it there")
        connection = target.ansible_variables()
        shared = self._group_variables()
        return NewHost(
            host=self._build_host(target.name, shared | connection),
            connection=connection,
            variables=set(shared),
            folder=self.root,
            is_nameless=target.is_local or target.is_address,
        )

    def vars_files(self, folder: Path, name: str) -> list[str]:
        """Return the files that Ansible reads for a host or a group, in a host_vars or group_vars folder."""
        return list(self.loader.find_vars_files(str(folder), name))

    def _listed_host(self, name: str) -> NewHost:
        variables = self.hosts[name]
        host = self.fleet.hosts.get(name) or self._build_host(name, variables)
        return NewHost(host=host, connection=None, variables=set(variables), folder=Path(variables["inventory_dir"]))

    def _group_variables(self) -> dict[str, Any]:
        """Return what a new host will get from group_vars."""
        variables: dict[str, Any] = {}
        for group in ("all", GROUP):
            for file in self.vars_files(self.root / "group_vars", group):
                variables |= self.loader.load_from_file(file, trusted_as_template=True) or {}
        return {key: value for key, value in variables.items() if table_for_variable(key) != "hostctl_gpus"}

    def _build_host(self, name: str, variables: Mapping[str, Any]) -> Host:
        templar = Templar(self.loader, {"inventory_hostname": name, **variables})
        # The runtimes and models that it shares with others are used again, and their names avoided.
        shared = HostVariables(name, templar, with_secrets=False)
        names = [key for key in variables if table_for_variable(key) in _SHARED_TABLES or key == DEFAULTS]
        shared.read({key: variables[key] for key in names})
        connection = ansible_loader.read_connection(self.options, False, name, templar)
        return HostBuilder(name, shared.values, {}, engines.NAMES).build(connection)


def _named_sources(options: InventoryOptions) -> list[str]:
    """Return the inventories that -i or Ansible's settings name."""
    configured, origin = constants.config.get_config_value_and_origin("DEFAULT_HOST_LIST")
    named = list(options.sources)
    if not named and origin != "default":
        named = list(configured)
    if any("," in source for source in named):
        raise InvalidInput("-i names a list of hosts here; give the hosts to init itself, and leave -i out")
    return named
