"""A command, unit, Quadlet or Compose file becomes entries of the inventory."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hostctl.engines import engine_named
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.yaml_text import VaultReference, block
from hostctl.inventory.model.fleet import Host
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.names import service_name, unused_name
from hostctl.onboard.entries.preview import draft_problems
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult
from hostctl.onboard.parsers.local import read_local_file
from hostctl.onboard.parsers.unknown import plain_values

if TYPE_CHECKING:
    from hostctl.onboard.host_editor import HostEditor

_ABOUT_PASTING = """\
# In host_vars, a variable hides the one of the same name in group_vars: merge these into
# yours, or let --write --host HOST do it.
"""


@dataclass
class ImportedEntries:
    tables: Tables
    """The entries that the inventory does not have yet."""
    drafts: list[tuple[ImportedService, Draft]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Why the inventory would not take the entries as they are."""

    @property
    def references(self) -> list[VaultReference]:
        return list(dict.fromkeys(reference for _, draft in self.drafts for reference in draft.references))

    @property
    def existing_names(self) -> list[str]:
        """The services that an earlier import has written."""
        return [draft.name for _, draft in self.drafts if draft.name not in self.tables.services]


def build_entries(result: ImportResult, name: str | None, editor: "HostEditor | None") -> ImportedEntries:
    """Return an entry for each service. With an editor they suit its host, and those that it has are left out."""
    host = editor.host if editor else None
    entries = ImportedEntries(Tables(host))
    for service in result.services:
        wanted_name = name or service_name(service)
        taken = [draft.name for _, draft in entries.drafts]
        if editor:
            draft = _draft_for_host(service, wanted_name, taken, editor)
        else:
            draft = draft_entry(service, unused_name(wanted_name, taken), ImportContext(read_local_file), None)
        entries.drafts.append((service, draft))
        if host is None or draft.name not in host.services:
            entries.tables.add(draft, state="disabled")
        if not draft.unknowns:
            faults = draft_problems(draft, host)
            entries.faults += faults
            draft.guesses += faults
    return entries


def _draft_for_host(service: ImportedService, wanted_name: str, taken: list[str], editor: "HostEditor") -> Draft:
    """Return a draft under the first name that is free, or that the host has for this very service."""
    host = editor.host
    while True:
        draft = draft_entry(
            service, unused_name(wanted_name, taken), ImportContext(read_local_file), HostCards(host.gpus)
        )
        if draft.unplaced:
            _borrow_runtime(host, draft)
        if draft.name not in host.services:
            if wanted_name in host.services:
                draft.warnings.append(f"{host.name} has another service named {wanted_name}; --name chooses a name")
            return draft
        alone = Tables(host)
        alone.add(draft)
        if editor.has(draft.name, alone.services[draft.name]):
            return draft
        taken = [*taken, draft.name]


def _borrow_runtime(host: Host, draft: Draft) -> None:
    """Give a draft the host's first native runtime of its engine, if there is one."""
    engine = draft.runtime["engine"]
    if not engine_named(engine).serves_a_model:
        return
    for name, runtime in host.runtimes.items():
        if runtime.engine == engine and not runtime.image:
            draft.shared_runtime = name
            draft.unplaced = None
            draft.warnings.append(f"the source does not say where its program is, so it gets the runtime {name}")
            return


def as_yaml(entries: ImportedEntries, editor: "HostEditor | None") -> str:
    blocks = []
    for table, values in entries.tables.by_variable().items():
        variable = editor.variable_for(table) if editor else table
        blocks.append(block({variable: plain_values(values)}))
    text = "\n".join(blocks)
    return text if editor else _ABOUT_PASTING + text


def write_entries(entries: ImportedEntries, editor: "HostEditor") -> list[VaultReference]:
    """Add the entries to the host's file, and return the secrets that the user has yet to define."""
    if any(draft.unknowns for _, draft in entries.drafts):
        raise HostctlError("nothing was written, since a value is unknown (see above); export it, or edit the source")
    if entries.faults:
        raise InvalidInput("nothing was written, since the entry is not valid (see above); correct the source")
    editor.add(entries.tables)
    undefined = editor.encrypt(entries.references)
    editor.save(entries.tables.services)
    return undefined
