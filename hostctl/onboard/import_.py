"""A command, unit, Quadlet or Compose file becomes entries of the inventory."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.yaml_text import block
from hostctl.inventory.model.fleet import DISABLED, Host
from hostctl.onboard.entries.devices import Cards
from hostctl.onboard.entries.draft import Draft, VaultReference
from hostctl.onboard.entries.preview import faults_of
from hostctl.onboard.entries.service import draft_of, name_for
from hostctl.onboard.entries.tables import Tables, unused
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult
from hostctl.onboard.parsers.local import side_file

if TYPE_CHECKING:
    from hostctl.onboard.host_editor import HostEditor

_ABOUT_PASTING = """\
# In host_vars, a variable hides the one of the same name in group_vars: merge these into
# yours, or let --write --host HOST do it.
"""


@dataclass
class Imported:
    tables: Tables
    drafts: list[tuple[ImportedService, Draft]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Why the inventory would not take the entries as they are."""

    @property
    def references(self) -> list[VaultReference]:
        return list(dict.fromkeys(reference for _, draft in self.drafts for reference in draft.references))


def entries_for(result: ImportResult, name: str | None, editor: "HostEditor | None") -> Imported:
    """With an editor, the entries suit its host, and leave out what an earlier import has written there."""
    host = editor.fleet.host(editor.host) if editor else None
    imported = Imported(Tables(host))
    for found in result.services:
        draft, is_new = _draft(found, name or name_for(found), imported, host, editor)
        imported.drafts.append((found, draft))
        if is_new:
            imported.tables.add(draft, state=DISABLED)
        if not draft.unknowns and (faults := faults_of(draft, host)):
            imported.faults += faults
            draft.guesses += faults
    return imported


def _draft(
    found: ImportedService, wanted: str, imported: Imported, host: Host | None, editor: "HostEditor | None"
) -> tuple[Draft, bool]:
    taken = [draft.name for _, draft in imported.drafts]
    while True:
        draft = draft_of(found, unused(wanted, taken), ImportContext(side_file), Cards(host.gpus) if host else None)
        if host and draft.unplaced:
            _use_a_runtime_of(host, draft)
        if host is None or editor is None or draft.name not in host.services:
            if host and wanted in host.services and draft.name != wanted:
                draft.warnings.append(f"{host.name} has another service named {wanted}; --name chooses a name")
            return draft, True
        alone = Tables(host)
        alone.add(draft)
        if editor.has(draft.name, alone.services[draft.name]):
            return draft, False
        taken.append(draft.name)


def _use_a_runtime_of(host: Host, draft: Draft) -> None:
    engine = draft.runtime["engine"]
    suitable = [name for name, each in host.runtimes.items() if each.engine == engine != "command" and not each.image]
    if suitable:
        draft.shared_runtime, draft.unplaced = suitable[0], None
        draft.warnings.append(f"the source does not say where its program is, so it gets the runtime {suitable[0]}")


def as_yaml(imported: Imported, editor: "HostEditor | None") -> str:
    tables = imported.tables.by_variable().items()
    text = "\n".join(block({editor.variable_for(table) if editor else table: entries}) for table, entries in tables)
    return text if editor else _ABOUT_PASTING + text


def write(imported: Imported, editor: "HostEditor") -> list[VaultReference]:
    """Returns the secrets that the user has yet to define."""
    if any(draft.unknowns for _, draft in imported.drafts):
        raise HostctlError("nothing was written, since a value is unknown (see above); export it, or edit the source")
    if imported.faults:
        raise InvalidInput("nothing was written, since the entry is not valid (see above); correct the source")
    editor.add(imported.tables)
    undefined = editor.encrypt(imported.references)
    editor.save(imported.tables.services)
    return undefined
