"""Where new files can go, so that Ansible reads them and they hide nothing that is there."""

import os
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ansible import constants

from hostctl.inventory.reading.paths import short_path
from hostctl.inventory.reading.vars_files import GROUP
from hostctl.onboard.entries.names import unused_name
from hostctl.onboard.init import text
from hostctl.onboard.init.existing import ExistingInventory, NewHost


@dataclass
class NewFiles:
    texts: dict[Path, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What no new file can do, and the user has to do by hand."""


def lay_out(inventory: ExistingInventory, hosts: Mapping[str, NewHost], variables: Mapping[str, str]) -> NewFiles:
    """Return the files that add these hosts. `variables` is the text of each host's variables."""
    root = inventory.root
    root_is_file = root.is_file() or (root.suffix in (".yml", ".yaml") and not root.exists())
    folder = root.parent if root_is_file else root
    files = NewFiles()
    _add_ansible_cfg(files, root)
    _add_host_list(files, inventory, hosts, root if root_is_file else _unused_path(root, "hosts"))
    if not inventory.hosts and not inventory.vars_files(folder / "group_vars", "all"):
        files.texts[folder / "group_vars/all.yml"] = text.SHARED_VARIABLES
    for name, host in hosts.items():
        host_vars = (folder if root_is_file else host.folder) / "host_vars"
        _add_variables(files, inventory, name, host_vars, variables[name])
    return files


def _add_ansible_cfg(files: NewFiles, root: Path) -> None:
    """None is added where it would hide the settings of another."""
    current = constants.CONFIG_FILE
    if not _has_settings(current) and not Path("ansible.cfg").exists():
        files.texts[Path("ansible.cfg").absolute()] = text.ansible_cfg(os.path.relpath(root))
    elif str(root) not in constants.DEFAULT_HOST_LIST:
        files.notes.append(f"{current or 'ansible.cfg'} was kept. Give it `inventory = {root}`, or pass that to -i.")


def _has_settings(config_file: str | None) -> bool:
    if not config_file:
        return False
    return bool(re.search(r"^\w+\s*[=:]", Path(config_file).read_text(errors="replace"), re.MULTILINE))


def _add_host_list(files: NewFiles, inventory: ExistingInventory, hosts: Mapping[str, NewHost], path: Path) -> None:
    """List the hosts that Ansible does not know, and those that the fleet's group lacks."""
    has_group = GROUP in inventory.groups
    outside_the_group = [name for name in hosts if has_group and name not in inventory.groups[GROUP]]
    if inventory.root.is_file():
        file = short_path(str(inventory.root))
        files.notes += [f"Add {name} to the group {GROUP} in {file}." for name in outside_the_group]
        return
    connections: dict[str, Mapping[str, Any]] = {name: {} for name in outside_the_group}
    connections |= {name: host.connection for name, host in hosts.items() if host.connection is not None}
    # Without the group, the fleet is the hosts that declare cards, and starting it would drop them.
    group = GROUP if has_group or not inventory.fleet.hosts else "all"
    if connections:
        files.texts[path] = text.hosts_file(group, connections)


def _add_variables(files: NewFiles, inventory: ExistingInventory, name: str, host_vars: Path, variables: str) -> None:
    existing = inventory.vars_files(host_vars, name)
    if (host_vars / name).is_dir():
        files.texts[_unused_path(host_vars / name, "hostctl")] = variables
    elif not existing:
        files.texts[host_vars / f"{name}.yml"] = variables
    elif inventory.root.is_dir():
        # Ansible reads one file for each host, and a folder beside that file would hide it.
        inline = f"all:\n  hosts:\n    {name}:\n{textwrap.indent(variables, ' ' * 6)}"
        files.texts[_unused_path(inventory.root, f"hostctl-{name}")] = inline
    else:
        aside = _unused_path(host_vars, f"{name}.hostctl")
        files.texts[aside] = "\n" + variables
        own = short_path(existing[0])
        files.notes.append(
            f"{own} exists, and Ansible reads one file for a host. To finish: cat {short_path(str(aside))} >>{own}"
        )


def _unused_path(folder: Path, stem: str) -> Path:
    return folder / f"{unused_name(stem, [file.stem for file in folder.glob('*')])}.yml"
