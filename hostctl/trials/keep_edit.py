"""The edit that keeps a trial: the states of a `switch` and, for a pasted command, its entry."""

from hostctl.deploy.state_edits import StateEditor
from hostctl.errors import HostctlError
from hostctl.inventory.editing.state_edit import StateEdit, edit_states
from hostctl.inventory.model.fleet import ENABLED, Fleet
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.paths import short_path
from hostctl.onboard.host_editor import HostEditor
from hostctl.trials.entry import PastedEntry


class StatesEdit:
    """For a service that the inventory has. Making one writes nothing, but raises if the edit cannot be made."""

    def __init__(self, options: InventoryOptions, fleet: Fleet, edits: list[StateEdit]) -> None:
        self.states = edits
        self._editor = StateEditor(options, fleet, edits)

    def save(self) -> None:
        self._editor.save()

    def undo(self) -> bool:
        """Take the edit back and return True, unless someone has edited its files since."""
        if self._editor.was_edited_since_save():
            return False
        self._editor.undo(self.states)
        return True


class EntryEdit:
    """The same for a pasted command. `edits` are those of the other services."""

    def __init__(self, editor: HostEditor, entry: PastedEntry, edits: list[StateEdit]) -> None:
        self.states = edits
        self._editor = editor
        self._names = [entry.name, *(edit.service.name for edit in edits)]
        editor.edit = edit_states(editor.fleet, edits)
        editor.add(entry.tables(editor.host, ENABLED))
        editor.edit.require_writable()

    def save(self) -> None:
        self._editor.save(self._names)

    def undo(self) -> bool:
        if self._editor.edit.was_edited_since_save():
            return False
        self._editor.edit.restore()
        return True


def require_secrets(editor: HostEditor, entry: PastedEntry) -> None:
    """Raise unless the inventory has each secret of the command. A host never sends one back."""
    file = short_path(str(editor.file))
    missing = [reference.variable for reference in entry.references if reference.variable not in editor.defined]
    if missing:
        commands = "".join(f"\n  `ansible-vault encrypt_string --stdin-name {name} >>{file}`" for name in missing)
        raise HostctlError(
            f"secrets are not copied. Put those of the command into Vault, and run this again:{commands}"
        )
