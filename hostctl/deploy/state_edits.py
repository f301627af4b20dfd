"""Writing new states into the inventory's files, and taking back those whose change failed."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from hostctl.deploy import states
from hostctl.errors import HostctlError
from hostctl.inventory.editing.state_edit import StateEdit, edit_states
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.reading.cache import is_literal
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions


class StateEditor:
    """Making one writes nothing, but raises if a state cannot be edited."""

    def __init__(self, options: InventoryOptions, fleet: Fleet, edits: list[StateEdit]) -> None:
        self._options = options
        self._original = fleet
        self._edits = edits
        self._pending = edit_states(fleet, edits)
        self._pending.require_writable()
        self._reading: Future[Fleet] | None = None

    def save(self) -> None:
        """Write the files, and begin to read them back for `saved_fleet`.

        If they give any service another state than was meant, restore them and raise.
        """
        if not self._pending.files:
            return
        self._pending.save()
        try:
            self._reading = _load_in_background(self._options)
            # Only a template can carry an edit to another value. With none, the change need not wait for Ansible.
            if not is_literal(self._original.sources):
                self._check_states(self._reading.result())
        except BaseException:
            self._pending.restore()
            raise

    def saved_fleet(self) -> Fleet:
        """Return the fleet that the files give after `save`, or else the one that they were meant to give."""
        if self._reading is None:
            return self._original
        with suppress(HostctlError):
            return self._reading.result()
        return states.with_edits(self._original, self._edits)

    def was_edited_since_save(self) -> bool:
        return self._pending.was_edited_since_save()

    def undo(self, undone: list[StateEdit]) -> Fleet:
        """Take these edits back and keep the others, and return the fleet that the files then give."""
        self._pending.restore()
        kept = [edit for edit in self._edits if edit not in undone]
        editor = StateEditor(self._options, self._original, kept)
        editor.save()
        return editor.saved_fleet()

    def _check_states(self, saved: Fleet) -> None:
        wanted = states.with_edits(self._original, self._edits)
        wrong = [service for service in saved.services() if service.state != wanted.service(service.label).state]
        if wrong:
            where = ", ".join(f"{service.label} ({service.where('state')})" for service in wrong)
            raise HostctlError(
                f"the edit gave another state than was meant to {where}, and was undone. Edit it by hand."
            )


def _load_in_background(options: InventoryOptions) -> Future[Fleet]:
    """Ansible is slow to read an inventory, and the hosts can change meanwhile."""
    reader = ThreadPoolExecutor(max_workers=1)
    reading = reader.submit(load_fleet_with_secrets, options)
    reader.shutdown(wait=False)
    return reading
