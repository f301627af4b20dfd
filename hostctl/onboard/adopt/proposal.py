"""What adopting a unit would mean: its entry, and how hostctl would run it. Nothing is written or changed."""

from dataclasses import dataclass, field, replace
from typing import Any

from hostctl.agent.messages.discover import Discovery
from hostctl.agent.messages.service import State
from hostctl.errors import HostctlError, Unreadable
from hostctl.inventory.editing.yaml_text import VaultReference
from hostctl.inventory.model.fleet import Fleet, Host, Service, split_reference
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard.adopt.difference import DiffLine, compare, is_edited_since_start
from hostctl.onboard.adopt.entry import draft_from_unit, stated_service
from hostctl.onboard.discovery import HandWrittenUnit, HostFiles, read_units
from hostctl.onboard.entries.defaults import describe_shielding
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.preview import preview_fleet
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.host_editor import HostEditor
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.imported import ImportContext, ImportedService
from hostctl.onboard.parsers.proxies import proxy_title
from hostctl.onboard.parsers.unit import import_unit, is_written_by_hostctl
from hostctl.onboard.root_access import discover_as_root

# What a `managed: false` entry said of the unit, and the unit itself now decides.
_DESCRIBING_KEYS = ("managed", "runtime", "model", "port", "listen", "args")


@dataclass
class Adoption:
    editor: HostEditor
    """It holds the edit to the inventory, which is not yet saved."""
    unit: HandWrittenUnit
    state: State
    difference: list[DiffLine]
    warnings: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    """What would run otherwise after the next restart."""
    inputs: dict[str, str] = field(default_factory=dict)
    """A hash of each file, other than a system unit's own, from which the entry was made."""
    obstacle: str | None = None
    """Why it can be shown, but not carried out."""

    @property
    def label(self) -> str:
        return f"{self.editor.host.name}/{self.unit.name}"

    @property
    def is_enabled(self) -> bool:
        return self.state is State.ENABLED

    @property
    def changes_boot(self) -> bool:
        """Whether the unit will be enabled or disabled at boot, to match its state."""
        return self.unit.facts.switchable and self.unit.facts.boots != self.is_enabled


def propose_adoption(options: InventoryOptions, reference: str, *, as_command: bool) -> Adoption | None:
    """Return the adoption of `HOST/UNIT`, or None if that unit has been adopted already."""
    fleet = load_fleet(options)
    fleet.require_inventory()
    host_name, name = split_reference(reference)
    host = fleet.host(host_name or fleet.service(name).host)
    try:
        return _propose(HostEditor.open(options, fleet, host.name), name, as_command)
    except HostctlError as error:
        error.args = (f"{host.name}/{name}: {error}",)
        raise


def _propose(editor: HostEditor, name: str, as_command: bool) -> Adoption | None:
    listed = editor.host.services.get(name)
    if listed and listed.state == State.RETIRED:
        raise HostctlError("the inventory has retired it. Remove that entry first")
    host, discovery = discover_as_root(editor, name)
    files = HostFiles(host)
    unit = _adoptable_unit(files.read_with(lambda context: read_units(discovery, context)), name)
    if discovery.problems:
        raise Unreadable(" ".join(discovery.problems))
    if not (unit.engine or unit.held_mib or listed):
        raise HostctlError("it starts no engine, and holds no GPU. To adopt it even so, list it with managed: false")
    if listed and listed.managed:
        if unit.facts.is_adopted:
            return None
        stated = files.read_with(lambda context: stated_service(unit, context, as_command=listed.model is None))
        adoption = _with_existing_entry(editor, unit, stated, listed)
    else:
        cards = _held_cards(host, unit, discovery)
        stated, draft = files.read_with(
            lambda context: draft_from_unit(unit, host, context, cards, as_command=as_command)
        )
        adoption = _with_new_entry(editor, unit, stated, draft, listed)
    is_command = stated.outer is None
    adoption.inputs = files.digests(lambda context: _read_inputs(unit, context, is_command=is_command))
    if unit.facts.user:
        others = [f"{key}={value}" for section, key, value in stated.directives if _names_a_service(section, value)]
        adoption.losses += [f"{line} will mean the system's unit, and not the user's" for line in others]
    if title := proxy_title(stated):
        adoption.warnings.append(f"to put the gateway in the place of {title}: hostctl import {adoption.label} --write")
    if is_edited_since_start(stated, unit.running):
        adoption.losses.append("its process has other arguments than the unit now gives, and the unit's are taken")
    return adoption


def _read_inputs(unit: HandWrittenUnit, context: ImportContext, *, is_command: bool) -> None:
    """A `command` goes on running its script, so an edit to that is not lost."""
    import_unit(replace(unit.file, verbatim=is_command), context)
    if unit.facts.user:
        for path in unit.facts.texts:
            context.read(path)


def _names_a_service(section: str, value: str) -> bool:
    return section == "Unit" and value.endswith((".service", ".socket", ".mount"))


def _adoptable_unit(units: list[HandWrittenUnit], name: str) -> HandWrittenUnit:
    if not units:
        raise HostctlError(
            "there is no such unit. `hostctl status` names those that hold a GPU. A user's own is found only while "
            "that user is logged in, or after `loginctl enable-linger`"
        )
    unit = units[0]
    if unit.name != name:
        raise HostctlError(f"that is another name of {unit.name}. Adopt it under that one")
    if any(is_written_by_hostctl(text) for text in unit.file.texts):
        raise HostctlError("hostctl wrote this unit, so there is nothing to adopt")
    if unit.facts.transient:
        raise HostctlError("it comes from systemd-run, and has no file. Paste its command into `hostctl import -`")
    if unit.facts.user and not unit.facts.switchable:
        raise HostctlError(
            "it is a user's Quadlet, whose images and volumes root does not have. `hostctl import` its file instead"
        )
    if shared := unit.facts.shared_commands:
        raise HostctlError(f"{shared[0]} sets its command, and other units use that file too. Move it into the unit")
    return unit


def _held_cards(host: Host, unit: HandWrittenUnit, discovery: Discovery) -> HostCards:
    if unit.held_mib is None:
        return HostCards(host.gpus)
    names = {card.pci: card.name for card in discovery.cards}
    held_by_name = {}
    for pci, mib in unit.held_mib.items():
        name = names.get(pci)
        if name is None:
            raise HostctlError(f"it holds the card at {pci}, which hostctl_gpus lacks. Add that first")
        held_by_name[name] = mib
    return HostCards(host.gpus, held_by_name)


def _choose_state(unit: HandWrittenUnit, listed: Service | None) -> State:
    """It is never one that would make the next deploy stop the unit."""
    if unit.facts.running:
        return State.ENABLED
    return State(listed.state) if listed else State.DISABLED


def _compare_with_what_runs(
    stated: ImportedService, unit: HandWrittenUnit, fleet: Fleet, service: Service
) -> list[DiffLine]:
    if unit.running and is_edited_since_start(stated, unit.running):
        return compare(replace(stated, args=unit.running.args), fleet, service)
    return compare(stated, fleet, service)


def _with_existing_entry(
    editor: HostEditor, unit: HandWrittenUnit, stated: ImportedService, listed: Service
) -> Adoption:
    state = _choose_state(unit, listed)
    if state != listed.state:
        editor.rewrite(listed, {"state": state.value})
    difference = _compare_with_what_runs(stated, unit, editor.fleet, listed)
    return Adoption(editor, unit, state, difference, warnings=[f"its entry at {listed.where()} is used as it is"])


def _with_new_entry(
    editor: HostEditor, unit: HandWrittenUnit, stated: ImportedService, draft: Draft, listed: Service | None
) -> Adoption:
    """`listed` is the unit's `managed: false` entry, if it has one."""
    host = editor.host
    if listed and not unit.held_mib and (listed.gpus or not unit.engine):
        draft.service["gpus"] = [gpu.name for gpu in listed.gpus]
    try:
        preview = preview_fleet(draft, host)
    except InvalidInventory as invalid:
        faults = report.printable([f"{each.subject}: {each.message}" for each in invalid.problems], stated)
        raise HostctlError(f"its entry would not be valid ({'; '.join(faults)}). Try --as-command") from None
    state = _choose_state(unit, listed)
    tables = Tables(host)
    tables.add(draft, state=state.value)
    draft.warnings += describe_shielding(tables.services[unit.name], host)
    if listed:
        written = editor.written_keys(listed)
        entry = _without_nulls_over(written, tables.services.pop(unit.name))
        editor.rewrite(listed, _replacement_keys(listed, entry, inherits_ignore="ignore" not in written))
    editor.add(tables)
    undefined = editor.encrypt(draft.references)
    return Adoption(
        editor,
        unit,
        state,
        _compare_with_what_runs(stated, unit, preview, preview.hosts[host.name].services[unit.name]),
        warnings=report.printable(draft.warnings, stated),
        losses=report.printable(draft.guesses, stated),
        obstacle=_explain_undefined(undefined[0]) if undefined else None,
    )


def _without_nulls_over(written: list[str], entry: dict[str, Any]) -> dict[str, Any]:
    """A null is there to keep a default off, and must not take the place of what the owner wrote."""
    return {key: value for key, value in entry.items() if value is not None or key not in written}


def _replacement_keys(listed: Service, entry: dict[str, Any], *, inherits_ignore: bool) -> dict[str, Any]:
    """Return the keys to set in a `managed: false` entry, with None for those to remove. The owner's others stay."""
    keys = entry | {key: None for key in _DESCRIBING_KEYS if key not in entry}
    if entry.get("api_key") and listed.ignore == ("open-endpoint",) and not inherits_ignore:
        keys["ignore"] = None
    return keys


def _explain_undefined(secret: VaultReference) -> str:
    if not secret.value:
        return f"one of its secrets could not be read. Define {secret.variable} in Vault first"
    return (
        "it has a secret, which goes into Ansible Vault. Run it again with -J to choose a Vault password, "
        "or set vault_password_file in ansible.cfg"
    )
