"""A hand-written unit becomes a managed service, and goes on running and booting as it is until its next restart."""

from dataclasses import dataclass, field, replace
from typing import Any

from hostctl.agent.protocol import Json
from hostctl.agent.state.install import helper_path
from hostctl.agent.transaction.journal import DONE, UPDATE
from hostctl.check.rules.run import check_host
from hostctl.deploy.plan.change import change_for
from hostctl.deploy.plan.fleet_plan import FleetPlan, HostPlan
from hostctl.deploy.plan.manifest import manifest_of, secrets_for
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.steps import REORDERED, Step, Wish, decide
from hostctl.deploy.planning import observe_request
from hostctl.deploy.stages import failure_text
from hostctl.errors import HostctlError, InvalidInput, Unreadable
from hostctl.history.collect import keep_wiki
from hostctl.inventory.model.fleet import DISABLED, ENABLED, RETIRED, Fleet, Host, Service
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard.adopt.difference import Line, difference, is_stale
from hostctl.onboard.adopt.entry import entry_for, stated_by
from hostctl.onboard.discovery import HostFiles, Unit, discover, units_of
from hostctl.onboard.entries.devices import Cards
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.preview import fleet_of
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.host_editor import HostEditor
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.imported import ImportedService
from hostctl.onboard.parsers.unit import is_hostctls
from hostctl.transport import bundle, ssh
from hostctl.transport.command_line import NeedsRoot

# What a `managed: false` entry said of the unit, and the unit itself now decides.
_DESCRIBED = ("managed", "runtime", "model", "port", "listen", "args")
_PATIENCE_S = 120


@dataclass
class Adoption:
    editor: HostEditor
    unit: Unit
    lines: list[Line]
    state: str
    warnings: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    """What would run otherwise after the next restart."""
    obstacle: str | None = None

    @property
    def label(self) -> str:
        return f"{self.editor.host}/{self.unit.name}"


def plan(access: InventoryOptions, reference: str, *, as_command: bool) -> Adoption | None:
    """The edit is made in memory only. None if the unit has been adopted already."""
    fleet = load_fleet(access)
    if not fleet.sources:
        raise InvalidInput("there is no inventory here. Name one with -i, or start one with `hostctl init HOST`")
    host_name, _, name = reference.removesuffix(".service").rpartition("/")
    host = fleet.host(host_name or fleet.service(name).host)
    try:
        return _plan(HostEditor.open(access, fleet, host.name), host, name, as_command)
    except HostctlError as error:
        error.args = (f"{host.name}/{name}: {error}",)
        raise


def _plan(editor: HostEditor, host: Host, name: str, as_command: bool) -> Adoption | None:
    listed = host.services.get(name)
    if listed and listed.state == RETIRED:
        raise HostctlError("the inventory has retired it. Remove that entry first")
    try:
        reply = discover(host, f"{name}.service")
    except NeedsRoot:  # The inventory may have sudo's password.
        host = replace(host, connection=load_fleet_with_secrets(editor.access).host(host.name).connection)
        reply = discover(host, f"{name}.service")
    files = HostFiles(host)
    unit = _the_unit(files.settled(lambda around: units_of(reply, around)), name, reply)
    if not (unit.engine or unit.held or listed):
        raise HostctlError("it starts no engine, and holds no GPU. To adopt it even so, list it with managed: false")
    if listed and listed.managed:
        if unit.facts["is_adopted"]:
            return None
        found = files.settled(lambda around: stated_by(unit, around, as_command=listed.model is None))
        adoption = Adoption(editor, unit, _lines(found, unit, editor.fleet, listed), _state_of(unit, listed))
        adoption.warnings.append(f"its entry at {listed.where()} is used as it is")
        editor.rewrite(listed, {"state": adoption.state} if adoption.state != listed.state else {})
    else:
        names = {card["pci"]: card["name"] for card in reply["cards"]}
        if undeclared := [pci for pci in unit.held or () if not names[pci]]:
            raise HostctlError(f"it holds the card at {undeclared[0]}, which hostctl_gpus lacks. Add that first")
        cards = Cards(host.gpus, None if unit.held is None else {names[pci]: mib for pci, mib in unit.held.items()})
        found, draft = files.settled(lambda around: entry_for(unit, host, around, cards, as_command=as_command))
        adoption = _with_new_entry(editor, unit, found, draft, listed)
    if is_stale(found, unit.running):
        adoption.losses.append("its process has other arguments than the unit now gives, and the unit's are taken")
    return adoption


def _the_unit(units: list[Unit], name: str, reply: Json) -> Unit:
    if not units:
        raise HostctlError("there is no such system unit. `hostctl status` names those that hold a GPU")
    if units[0].name != name:
        raise HostctlError(f"that is another name of {units[0].name}. Adopt it under that one")
    if any(is_hostctls(text) for text in units[0].file.texts):
        raise HostctlError("hostctl wrote this unit, so there is nothing to adopt")
    if units[0].facts["transient"]:
        raise HostctlError("it comes from systemd-run, and has no file. Paste its command into `hostctl import -`")
    if shared := units[0].facts["shared_commands"]:
        raise HostctlError(f"{shared[0]} sets its command, and other units use that file too. Move it into the unit")
    if reply["problems"]:
        raise Unreadable(" ".join(reply["problems"]))
    return units[0]


def _state_of(unit: Unit, listed: Service | None) -> str:
    """Never one that would make the next deploy stop it."""
    return ENABLED if unit.facts["running"] else listed.state if listed else DISABLED


def _lines(found: ImportedService, unit: Unit, fleet: Fleet, service: Service) -> list[Line]:
    runs = replace(found, args=unit.running.args) if unit.running and is_stale(found, unit.running) else found
    return difference(runs, fleet, service)


def _with_new_entry(
    editor: HostEditor, unit: Unit, found: ImportedService, draft: Draft, listed: Service | None
) -> Adoption:
    host = editor.fleet.host(editor.host)
    if listed and not unit.held and (listed.gpus or not unit.engine):
        draft.service["gpus"] = [gpu.name for gpu in listed.gpus]
    try:
        preview = fleet_of(draft, host)
    except InvalidInventory as invalid:
        faults = report.printable([f"{each.subject}: {each.message}" for each in invalid.problems], found)
        raise HostctlError(f"its entry would not be valid ({'; '.join(faults)}). Try --as-command") from None
    lines = _lines(found, unit, preview, preview.hosts[host.name].services[unit.name])
    adoption = Adoption(editor, unit, lines, _state_of(unit, listed))
    adoption.warnings, adoption.losses = (report.printable(each, found) for each in (draft.warnings, draft.guesses))
    tables = Tables(host)
    tables.add(draft, state=adoption.state)
    if listed:
        editor.rewrite(listed, _replacing(listed, tables.services.pop(unit.name)))
    editor.add(tables)
    if missing := editor.encrypt(draft.references):
        adoption.obstacle = (
            "it has a secret, which goes into Ansible Vault. Run it again with -J to choose a Vault password, "
            "or set vault_password_file in ansible.cfg"
            if missing[0].value
            else f"one of its secrets could not be read. Define {missing[0].variable} in Vault first"
        )
    return adoption


def _replacing(listed: Service, entry: dict[str, Any]) -> dict[str, Any]:
    """The owner's other keys stay."""
    keys = entry | {key: None for key in _DESCRIBED if key not in entry}
    if "api_key" in entry and listed.ignore == ("open-endpoint",):
        keys["ignore"] = None
    return keys


def carry_out(adoption: Adoption) -> list[str]:
    """Returns warnings. If the host refuses, the inventory is as it was."""
    editor = adoption.editor
    editor.save([adoption.unit.name])
    try:
        fleet = load_fleet_with_secrets(editor.access)
        host = fleet.host(editor.host)
        request = _change(fleet, host, adoption.unit)
    except BaseException:
        editor.undo()
        raise
    try:
        result = ssh.call(host, "change-begin", request, root=True, timeout=_PATIENCE_S)
        if result["outcome"] is None:
            result = ssh.call(host, "change-await", {"id": request["change"]["id"]}, root=True, timeout=_PATIENCE_S)
    except HostctlError as error:
        raise Unreadable(f"{error} The entry is written, and nothing was stopped: run adopt again to finish.") from None
    if result["outcome"] != DONE:
        editor.undo()
        keep_wiki(editor.fleet, [host.name])
        raise HostctlError(f"{adoption.label}: {failure_text({'error': 'the host has no record of it'} | result)}")
    findings = [str(finding) for finding in check_host(fleet, host) if finding.service == adoption.unit.name]
    return [*result["warnings"], *findings, *keep_wiki(fleet, [host.name], result.get("unrecorded", ()))]


def _change(fleet: Fleet, host: Host, unit: Unit) -> Json:
    """A transaction that stops and starts nothing."""
    observed = ssh.call(host, "observe", observe_request(fleet, host), root=True, timeout=_PATIENCE_S)
    manifest, seen = manifest_of(fleet, host.services[unit.name]), observed["services"][unit.name]
    step = Step(UPDATE, manifest, seen, ("takes over the hand-written unit",), adopts=unit.facts["digest"])
    # Managed services that share a card load in order, so the records of its neighbours change too.
    others = [
        decide(manifest_of(fleet, each), observed["services"][each.name], Wish()) for each in host.services.values()
    ]
    ordered = [each for each in others if isinstance(each, Step) and each.changes == (REORDERED,)]
    plan = HostPlan(host, observed, [step, *(each for each in ordered if each.name != unit.name)])
    plans, helper = FleetPlan({host.name: plan}, [], [], []), str(helper_path(bundle.digest()))
    change = change_for(fleet, plans, plan, Request(action="adopt"), helper)
    change["steps"][0]["archives"] = unit.originals
    is_new = change["steps"][0]["new_secrets"]
    return {"change": change, "secrets": {unit.name: secrets_for(fleet, host)[unit.name]} if is_new else {}}
