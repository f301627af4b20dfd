"""A command, unit, Quadlet, Compose file or proxy's configuration becomes entries of the inventory."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from hostctl.engines import engine_named
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.yaml_text import VaultReference, block
from hostctl.inventory.model.fleet import DISABLED, ENABLED, Host, Service
from hostctl.onboard.entries import on_demand
from hostctl.onboard.entries.defaults import describe_shielding, shield_entry
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.downloads import settle_with_host
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.names import service_name, unused_name
from hostctl.onboard.entries.preview import draft_problems
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.entries.sharing import with_shared_flags
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.imported import ImportContext, ImportedService, ImportResult, SourceProxy
from hostctl.onboard.parsers.local import read_local_file
from hostctl.onboard.parsers.unknown import plain_values

if TYPE_CHECKING:
    from hostctl.onboard.host_editor import HostEditor

_ABOUT_PASTING = """\
# In host_vars, a variable hides the one of the same name in group_vars: merge these into
# yours, or let --write --host HOST do it.
"""
_THIS_MACHINE = ImportContext(read_local_file)


@dataclass
class ImportedEntries:
    tables: Tables
    """The entries that the inventory does not have yet."""
    drafts: list[tuple[ImportedService, Draft]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    """Why the inventory would not take the entries as they are."""
    proxy: SourceProxy | None = None
    """What the source's models were behind."""
    gateway: Draft = field(default_factory=lambda: Draft("gateway"))
    """What takes that proxy's place."""

    @property
    def references(self) -> list[VaultReference]:
        drafts = [*(draft for _, draft in self.drafts), self.gateway]
        return list(dict.fromkeys(reference for draft in drafts for reference in draft.references))

    @property
    def existing_names(self) -> list[str]:
        """The services that an earlier import has written."""
        return [draft.name for _, draft in self.drafts if draft.name not in self.tables.services]

    @property
    def gateway_remarks(self) -> list[str]:
        return report.printable(f"the gateway: {each}" for each in (*self.gateway.warnings, *self.gateway.guesses))

    @property
    def obstacles(self) -> list[str]:
        """Why the entries would not run as the source does, with secrets masked."""
        found = list(self.gateway.obstacles)
        for service, draft in self.drafts:
            reasons = list(draft.obstacles)
            if draft.unplaced and "path" in draft.runtime:
                reasons.append(draft.unplaced)
            found += [f"{draft.name}: {reason}" for reason in report.printable(reasons, service)]
        return found


def build_entries(
    result: ImportResult, name: str | None, editor: "HostEditor | None", context: ImportContext = _THIS_MACHINE
) -> ImportedEntries:
    """Return an entry for each service. With an editor they suit its host, and those that it has are left out."""
    host = editor.host if editor else None
    entries = ImportedEntries(Tables(host))
    for service in result.services:
        wanted_name = name or service_name(service)
        taken = [draft.name for _, draft in entries.drafts]
        # A name that was made up must not be one by which clients ask for another model.
        taken += [other.proxied.name for other in result.services if other.proxied and other is not service]
        if editor:
            draft = _draft_for_host(service, wanted_name, taken, editor, context)
        else:
            draft = draft_entry(service, unused_name(wanted_name, taken), context, None)
        entries.drafts.append((service, draft))
    if result.proxy and result.services:
        on_demand.settle_together(entries.drafts)
        entries.proxy = on_demand.with_listed_address(result.proxy, host)
        entries.gateway = on_demand.draft_gateway(entries.proxy, [draft for _, draft in entries.drafts], host)
        entries.tables.host_variables |= entries.gateway.host_variables
    for _, draft in entries.drafts:
        _add_draft(entries, draft, host)
    if entries.proxy:
        entries.tables.services = with_shared_flags(entries.tables.services)
    return entries


def _add_draft(entries: ImportedEntries, draft: Draft, host: Host | None) -> None:
    if host is None or draft.name not in host.services:
        entries.tables.host_variables |= settle_with_host(draft, host, entries.tables.host_variables)
        # A proxy's models go on being offered, and take no room until they are asked for.
        entries.tables.add(draft, state=ENABLED if entries.proxy else DISABLED)
        draft.warnings += describe_shielding(entries.tables.services[draft.name], host)
    if not draft.unknowns:
        faults = draft_problems(draft, host)
        entries.faults += faults
        draft.guesses += faults


def _draft_for_host(
    service: ImportedService, wanted_name: str, taken: list[str], editor: "HostEditor", context: ImportContext
) -> Draft:
    """Return a draft under the first name that is free, or that the host has for this very service."""
    host = editor.host
    while True:
        draft = draft_entry(service, unused_name(wanted_name, taken), context, HostCards(host.gpus))
        if draft.unplaced:
            _borrow_runtime(host, draft)
        if draft.name not in host.services:
            if wanted_name in host.services:
                draft.warnings.append(f"{host.name} has another service named {wanted_name}; --name chooses a name")
            if service.proxied and service.proxied.name in host.services:
                draft.refuse(f"requests for {service.proxied.name} would go to that other service; rename one of them")
            return draft
        alone = Tables(host)
        alone.add(draft)
        entry = alone.services[draft.name]
        if editor.has(draft.name, entry) or (service.proxied and _runs_alike(host.services[draft.name], entry)):
            return draft
        taken = [*taken, draft.name]


def _runs_alike(listed: Service, entry: dict[str, object]) -> bool:
    """Whether a service has this entry's runtime, model and flags, some of which it may inherit."""
    if listed.runtime is None or listed.model is None or not listed.managed:
        return False
    flags = engine_named(listed.runtime.engine).flags
    args = entry.get("args") or ()
    if isinstance(args, dict):
        args = {flag: value for flag, value in args.items() if value is not None}
    assert isinstance(args, dict | list | tuple)
    has_same_parts = (listed.runtime.name, listed.model.name) == (entry["runtime"], entry.get("model"))
    return has_same_parts and sorted(flags.words(listed.args)) == sorted(flags.words(args))


def _borrow_runtime(host: Host, draft: Draft) -> None:
    """Give a draft the host's native runtime of its engine, if there is just one."""
    engine = engine_named(draft.runtime["engine"])
    names = [name for name, runtime in host.runtimes.items() if runtime.engine == engine.name and not runtime.image]
    if not engine.serves_a_model or not names:
        return
    if len(names) > 1:
        draft.refuse(f"it may mean any of the runtimes {', '.join(names)}: give the full path of its program")
    else:
        draft.warnings.append(f"its program has no full path, so it gets the runtime {names[0]}")
    draft.shared_runtime = names[0]
    draft.unplaced = None


def as_yaml(entries: ImportedEntries, editor: "HostEditor | None") -> str:
    blocks = [block({variable: plain_values(value)}) for variable, value in entries.tables.host_variables.items()]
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
    if obstacles := entries.obstacles:
        reasons = "".join(f"\n  {obstacle}" for obstacle in obstacles)
        raise HostctlError(
            f"nothing was written, since it would not run as the source does:{reasons}\n"
            "Change the source, or put the entry above into the inventory yourself."
        )
    edited = list(entries.tables.services)
    if entries.proxy and entries.proxy.unit:
        _disable_unit(entries.proxy.unit, editor)
        edited.append(entries.proxy.unit)
    editor.add(entries.tables)
    undefined = editor.encrypt(entries.references)
    editor.save(edited)
    return undefined


def _disable_unit(name: str, editor: "HostEditor") -> None:
    listed = editor.host.services.get(name)
    if listed is None:
        editor.add(Tables(services={name: shield_entry({"state": DISABLED, "managed": False}, editor.host)}))
    elif listed.enabled:
        editor.rewrite(listed, {"state": DISABLED})
