"""Reads the inventory as ansible-playbook would, without running it."""

import codecs
import shlex
import socket
import warnings
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecret, VaultSecretsContext, get_file_vault_secret
from ansible.plugins.loader import become_loader, connection_loader, init_plugin_loader
from ansible.plugins.vars import host_group_vars
from ansible.template import Templar
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from hostctl.errors import InvalidInput
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.model.problems import InvalidInventory, Problem
from hostctl.inventory.model.values import Secret
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.origins import find_location, with_origin
from hostctl.inventory.reading.read import address_only, byte_order_mark_error, fleet_members, read_fleet
from hostctl.inventory.reading.repeated_keys import InventoryLoader
from hostctl.inventory.reading.search import default_inventory
from hostctl.inventory.reading.vars_files import check_vars_files, load_file


class WatchedPassword(VaultSecret):  # type: ignore[misc]
    """A Vault password that knows whether anything was decrypted with it."""

    used = False

    @property
    def bytes(self) -> Any:
        self.used = True
        return self._bytes


class UnsavedFilesLoader(InventoryLoader):
    """Reads these texts in place of the files at their real paths."""

    def __init__(self, unsaved: Mapping[Path, str]) -> None:
        super().__init__()
        self._unsaved = unsaved

    def _get_file_contents(self, file_name: str) -> Any:
        path = self.path_dwim(file_name)
        text = self._unsaved.get(Path(path).resolve())
        if text is None:
            return super()._get_file_contents(file_name)
        return with_origin(text.encode(errors="surrogateescape"), path), True


class StrictInventory(InventoryManager):  # type: ignore[misc]
    """Ansible only warns of a file that it cannot parse, and would then lose its hosts in silence."""

    def parse_source(self, source: str, cache: bool = False) -> bool:
        if Path(source).match("templates/*.j2"):
            raise InvalidInput(
                f"Ansible would read the template {source} as an inventory. Keep templates/ beside a folder named "
                "inventory, or set inventory_ignore_patterns = ^templates$ in ansible.cfg"
            )
        if Path(source).suffix in (".yml", ".yaml") and Path(source).is_file():
            # This gives the YAML error alone, and not that of each plugin that Ansible tries in turn.
            load_file(source, self._loader)
        parsed = bool(super().parse_source(source, cache=cache))
        if not parsed and Path(source).is_file():
            if Path(source).read_bytes().startswith(codecs.BOM_UTF8):
                raise byte_order_mark_error(source)
            raise InvalidInput(f"Ansible cannot read {source} as an inventory; correct it as its warnings above say")
        return parsed


def find_sources(options: InventoryOptions) -> tuple[str, ...]:
    """Return the inventory's sources as Ansible would find them, or else the nearest named inventory, or else none."""
    configured, origin = constants.config.get_config_value_and_origin("DEFAULT_HOST_LIST")
    if not options.sources and origin == "default":
        for source in (*configured, default_inventory()):
            if Path(source).exists():
                return (str(Path(source).absolute()),)
        return ()
    return tuple(_absolute_source(source) for source in options.sources or configured)


def _absolute_source(source: str) -> str:
    if "," in source:  # It is a list of hosts, and no path.
        return source
    path = Path(source).expanduser()
    if not path.exists():
        raise InvalidInput(f"there is no inventory at {source}; correct the path, or start one with hostctl init")
    return str(path.absolute())


def read_only_plain_files() -> bool:
    """Whether the last read decrypted nothing, and got no variable from a plugin."""
    context = VaultSecretsContext.current(optional=True)
    if context and any(password.used for _, password in context.secrets):
        return False
    return list(constants.VARIABLE_PLUGINS_ENABLED) == ["host_group_vars"]


def read(
    options: InventoryOptions,
    sources: tuple[str, ...],
    *,
    with_secrets: bool,
    unsaved: Mapping[Path, str] | None = None,
    added: Mapping[str, Mapping[str, Any]] | None = None,
) -> Fleet:
    """Return the fleet of these sources. With none, the fleet is this machine alone.

    `added` has variables that no file defines, by host.
    """
    if not sources:
        name = socket.gethostname()
        connection = Connection(address="localhost", kind="local", become_password=options.become_password)
        return Fleet(hosts={name: Host(name=name, connection=connection)})
    try:
        hostvars, groups, loader = open_inventory(options, sources, unsaved, added)
        connect = partial(read_connection, options, with_secrets)
        names = fleet_members(hostvars, groups)
        return read_fleet(names, hostvars, loader, sources, with_secrets=with_secrets, read_connection=connect)
    except AnsibleError as error:
        raise InvalidInventory([Problem(str(error), location=find_location(error.obj))]) from error
    except RecursionError as error:
        raise InvalidInput("the inventory is nested too deeply, or contains itself; flatten it") from error


def open_inventory(
    options: InventoryOptions,
    sources: tuple[str, ...],
    unsaved: Mapping[Path, str] | None = None,
    added: Mapping[str, Mapping[str, Any]] | None = None,
) -> tuple[HostVars, dict[str, list[str]], DataLoader]:
    _load_plugins()
    # Ansible remembers which vars files exist, and one may have been written since.
    host_group_vars.FOUND.clear()
    host_group_vars.NAK.clear()
    host_group_vars.CANONICAL_PATHS.clear()
    loader = UnsavedFilesLoader(unsaved) if unsaved else InventoryLoader()
    loader.set_vault_secrets(_unlock_vault(options))
    inventory = StrictInventory(loader=loader, sources=list(sources))
    for name, variables in (added or {}).items():
        for variable, value in variables.items():
            inventory.get_host(name).set_variable(variable, value)
    groups = inventory.get_groups_dict()
    check_vars_files(sources, groups, loader)
    manager = VariableManager(loader, inventory)
    # Otherwise it reads a group_vars in the working directory, which the playbook does not.
    manager.safe_basedir = False
    return HostVars(inventory, manager, loader), groups, loader


@cache
def _load_plugins() -> None:
    init_plugin_loader()
    # Ansible's SSH plugin imports ciphers that newer releases of cryptography warn about.
    with warnings.catch_warnings(action="ignore"):
        connection_loader.get("ssh", class_only=True)
    become_loader.get("sudo", class_only=True)


def _unlock_vault(options: InventoryOptions) -> list[tuple[str, WatchedPassword]]:
    default = constants.DEFAULT_VAULT_IDENTITY
    secrets = []
    if options.vault_password:
        secrets.append((default, WatchedPassword(options.vault_password.reveal().encode().strip())))
    for vault_id in (*constants.DEFAULT_VAULT_IDENTITY_LIST, *options.vault_ids, constants.DEFAULT_VAULT_PASSWORD_FILE):
        label, _, file = (vault_id or "").rpartition("@")
        if file and file != "prompt":
            secret = get_file_vault_secret(file, vault_id=label or None, loader=DataLoader())
            secret.load()
            secrets.append((label or default, WatchedPassword(secret.bytes)))
    if context := VaultSecretsContext.current(optional=True):
        context.secrets = secrets
    else:
        VaultSecretsContext.initialize(VaultSecretsContext(secrets))
    return secrets


def read_connection(options: InventoryOptions, with_secrets: bool, name: str, templar: Templar) -> Connection:
    """Return how Ansible would reach this host, from its variables, the environment and ansible.cfg."""
    variables = templar.available_variables

    def option(key: str, plugin_type: str = "connection", plugin: str = "ssh") -> Any:
        definition = constants.config.get_configuration_definitions(plugin_type, plugin)[key]
        names = [entry["name"] for entry in definition.get("vars", ())]
        given = {name: templar.template(variables[name]) for name in names if name in variables}
        return constants.config.get_config_value(key, plugin_type=plugin_type, plugin_name=plugin, variables=given)

    def variable(key: str, default: Any) -> Any:
        return templar.template(variables.get(key, default))

    python = str(variable("ansible_python_interpreter", constants.INTERPRETER_PYTHON))
    port = option("port")
    user = option("remote_user")
    key_file = option("private_key_file")
    ssh_args = " ".join(option(key) or "" for key in ("ssh_args", "ssh_common_args", "ssh_extra_args"))
    password = option("password")
    become_password = option("become_pass", "become", "sudo") if with_secrets else None
    return Connection(
        address=address_only(name, templar).address,
        kind=str(variable("ansible_connection", constants.DEFAULT_TRANSPORT)).removeprefix("ansible.builtin."),
        port=int(port) if port else None,
        user=str(user) if user else None,
        key_file=str(key_file) if key_file else None,
        ssh_executable=str(option("ssh_executable")),
        ssh_args=tuple(shlex.split(ssh_args)),
        host_key_checking=boolean(option("host_key_checking")),
        timeout=int(option("timeout")),
        python=None if python.startswith("auto") else python,
        password=Secret(str(password)) if password else None,
        become_method=str(variable("ansible_become_method", constants.DEFAULT_BECOME_METHOD)).rpartition(".")[2],
        become_password=Secret(str(become_password)) if become_password else options.become_password,
    )
