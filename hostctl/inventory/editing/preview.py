"""The fleet that edits would give, so that they can be checked and planned before any file is written."""

from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.reading.options import InventoryOptions


def preview_fleet(options: InventoryOptions, pending: PendingEdit) -> Fleet:
    """Return the fleet with its secrets, as if these edits to existing files were saved. Raises InvalidInventory."""
    # Ansible is slow to import.
    from hostctl.inventory.reading import ansible_loader

    unsaved = {file.path: file.text for file in pending.files.values() if file.is_changed}
    return ansible_loader.read(options, ansible_loader.find_sources(options), with_secrets=True, unsaved=unsaved)
