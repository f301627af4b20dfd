"""Finding the folder that has the inventory, from the working directory upwards, as git finds a repository."""

import os
import stat
from pathlib import Path

_CONFIG = "ansible.cfg"
_INVENTORY = "inventory"
_SIGNS_OF_AN_INVENTORY = ("hosts*", "host_vars", "group_vars", "*.yml", "*.yaml", "*.ini")


def find_project() -> Path:
    """Return the nearest folder that has ansible.cfg or an inventory, or else the working directory."""
    here = Path.cwd()
    if os.path.lexists(here / _CONFIG) or os.path.lexists(here / _INVENTORY):
        return here
    for folder in here.parents:
        if _is_trusted(folder) and (os.path.lexists(folder / _CONFIG) or _is_an_inventory(folder / _INVENTORY)):
            return folder
    return here


def default_inventory() -> Path:
    """Return where the inventory is if neither -i nor Ansible's settings say. It need not exist."""
    return find_project() / _INVENTORY


def use_project_settings() -> None:
    """Have Ansible read the ansible.cfg of a project above the working directory. Call it before importing Ansible."""
    if "ANSIBLE_CONFIG" in os.environ or "ANSIBLE_INVENTORY" in os.environ:
        return
    project = find_project()
    if project != Path.cwd() and (project / _CONFIG).is_file():
        os.environ["ANSIBLE_CONFIG"] = str(project / _CONFIG)


def _is_trusted(folder: Path) -> bool:
    """An inventory can run programs, so none is taken unasked from a folder that another user controls."""
    try:
        status = folder.stat()
    except OSError:
        return False
    owners = ("0", str(os.getuid()), os.environ.get("SUDO_UID"))
    return str(status.st_uid) in owners and not status.st_mode & stat.S_IWOTH


def _is_an_inventory(path: Path) -> bool:
    """A folder of that name may be anything, such as a list of what is in the garage."""
    try:
        return path.is_file() or any(any(path.glob(pattern)) for pattern in _SIGNS_OF_AN_INVENTORY)
    except OSError:
        return False
