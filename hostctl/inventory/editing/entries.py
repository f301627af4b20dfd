"""Finding where an entry of the inventory is written."""

from pathlib import Path
from typing import NamedTuple

from hostctl.errors import HostctlError
from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.editing.yaml_edit import find_keys
from hostctl.inventory.model.fleet import Entry


class EntryPlace(NamedTuple):
    file: Path
    keys: tuple[str, ...]
    """The keys that lead to the entry, and then its name."""


def find_entry(pending: PendingEdit, entry: Entry) -> EntryPlace:
    """Return an entry's place, or raise HostctlError. It goes by line numbers, so ask before editing that file."""
    where = entry.where()
    if where and where.line:
        file = Path(where.file).absolute()
        if keys := find_keys(pending.parse(file), entry.name, where.line):
            return EntryPlace(file, keys[0].path)
    raise HostctlError(f"the entry of {entry.name} is not written out in a YAML file; move it to host_vars")
