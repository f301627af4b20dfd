"""The hosts of the bare playbook. Ansible alone would only warn of a broken hosts file, and pass with no host."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hostctl.errors import InvalidInput
from hostctl.inventory.reading.ansible_loader import StrictInventory
from hostctl.inventory.reading.cache import fingerprint
from hostctl.inventory.reading.vars_files import GROUP, check_vars_files


def play_pattern(sources: Sequence[str], groups: Mapping[str, Sequence[str]], loader: Any) -> str:
    """Return the group that is the fleet. Raise InvalidInput if an inventory file is broken, or it has no host."""
    # A script or a plugin is not run a second time.
    if fingerprint(tuple(map(str, sources))):
        StrictInventory(loader=loader, sources=list(sources))
    group = GROUP if GROUP in groups else "all"
    if not groups[group] and not any(Path(source).exists() for source in sources):
        raise InvalidInput("Ansible found no inventory; run this beside your ansible.cfg, or name one with -i")
    if not groups[group]:
        raise InvalidInput(f"the inventory has no host in the group {group}; correct it, or name another with -i")
    check_vars_files(sources, groups, loader)
    return group
