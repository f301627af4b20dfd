"""Writing new states into the inventory's files, and taking back those whose change failed."""

from hostctl.deploy import states
from hostctl.errors import HostctlError
from hostctl.inventory.editing.state_edit import StateEdit, edited_files
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions


class InventoryEdit:
    """Making one writes nothing, but raises if a state cannot be edited."""

    def __init__(self, options: InventoryOptions, fleet: Fleet, edits: list[StateEdit]) -> None:
        self._options = options
        self._original = fleet
        self._edits = edits
        self._files = edited_files(fleet, edits)
        self._written: list[bytes] = []

    def save(self) -> Fleet:
        """Write the files, and return the fleet that they now give. If that is not as meant, restore them and raise."""
        if not self._files:
            return self._original
        try:
            for file in self._files:
                file.save()
            saved = load_fleet_with_secrets(self._options)
            self._check_states(saved)
        except BaseException:
            self._restore()
            raise
        self._written = self._read_files()
        return saved

    def was_edited_since(self) -> bool:
        return self._read_files() != self._written

    def undo(self, undone: list[StateEdit]) -> Fleet:
        """Take these edits back and keep the others, and return the fleet that the files then give."""
        self._restore()
        kept = [edit for edit in self._edits if edit not in undone]
        return InventoryEdit(self._options, self._original, kept).save()

    def _check_states(self, saved: Fleet) -> None:
        wanted = states.with_edits(self._original, self._edits)
        wrong = [service for service in saved.services() if service.state != wanted.service(service.label).state]
        if wrong:
            where = ", ".join(f"{service.label} ({service.where('state')})" for service in wrong)
            raise HostctlError(
                f"the edit gave another state than was meant to {where}, and was undone. Edit it by hand."
            )

    def _read_files(self) -> list[bytes]:
        return [file.path.read_bytes() for file in self._files]

    def _restore(self) -> None:
        for file in self._files:
            file.restore()
