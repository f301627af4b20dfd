"""The edit to the inventory that renames or moves a service. Comments go with the entry, and references follow it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hostctl.engines import flag_name
from hostctl.errors import HostctlError
from hostctl.inventory.editing import entry_text
from hostctl.inventory.editing.entries import EntryPlace, find_entry
from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.model import extends
from hostctl.inventory.model.defaults import without_defaults
from hostctl.inventory.model.fleet import Entry, Fleet, Model, Service
from hostctl.moving.destination import MoveTarget
from hostctl.onboard.host_editor import HostEditor


class _EntryEditor:
    """Edits entries that are known by their lines in the unedited files, which the edits shift."""

    def __init__(self, pending: PendingEdit) -> None:
        self.pending = pending
        self._unedited = PendingEdit()

    def find(self, entry: Entry) -> EntryPlace:
        return find_entry(self._unedited, entry)

    def written(self, entry: Entry) -> dict[str, Any]:
        """Return an entry's own settings as they were written, with their templates and secrets untouched."""
        file, keys = self.find(entry)
        return entry_text.written_value(self._unedited.text(file), keys)

    def lines(self, entry: Entry) -> str:
        file, keys = self.find(entry)
        return entry_text.entry_lines(self._unedited.text(file), keys)

    def set(self, entry: Entry, key: str, value: Any) -> None:
        file, keys = self.find(entry)
        self.pending.set_value(file, [*keys, key], value)


def edit_for_rename(fleet: Fleet, service: Service, name: str) -> PendingEdit:
    entries = _EntryEditor(PendingEdit())
    for child in _children(fleet, service):
        entries.set(child, "extends", name)
    _follow_successors(entries, fleet, service, service.host, name)
    file, keys = entries.find(service)
    entries.pending.set_text(file, entry_text.with_name(entries.pending.text(file), keys, name))
    return entries.pending


def edit_for_other_cards(fleet: Fleet, service: Service, destination: MoveTarget) -> PendingEdit:
    """A service that inherits a setting which changes gets today's value written out, and so stays as it is."""
    entries = _EntryEditor(PendingEdit())
    settings = _with_inherited(entries, fleet, service)
    today = _placement(service)
    for key, value in _new_settings(service, destination).items():
        entries.set(service, key, value)
        for child in _children(fleet, service):
            if key not in entries.written(child):
                entries.set(child, key, settings.get(key, today[key]))
    return entries.pending


def edit_for_other_host(fleet: Fleet, service: Service, destination: MoveTarget, editor: HostEditor) -> PendingEdit:
    """`extends` does not reach across hosts, so what it gave to the service and to its children is written out."""
    pending = editor.edit
    entries = _EntryEditor(pending)
    for child in _children(fleet, service):
        _write_out(pending, *entries.find(child), entries.written(child), _with_inherited(entries, fleet, child))
    _follow_successors(entries, fleet, service, destination.host.name, service.name)
    file, keys = entries.find(service)
    pending.set_text(file, entry_text.without_entry(pending.text(file), keys))

    def paste(table: str, entry: Entry) -> tuple[str, ...]:
        variable = editor.variable_for(table)
        pending.set_text(editor.file, entry_text.with_entry(pending.text(editor.file), variable, entries.lines(entry)))
        return variable, entry.name

    if destination.runtime.name not in destination.host.runtimes:
        paste("hostctl_runtimes", destination.runtime)
    for model in _models_to_declare(service, destination):
        paste("hostctl_models", model)
    keys = paste("hostctl_services", service)
    settings = _with_inherited(entries, fleet, service)
    _write_out(pending, editor.file, keys, entries.written(service), settings)
    # The two hosts may have different defaults.
    names = {"runtime": service.runtime, "model": service.model, "draft": service.draft}
    needed = {key: entry.name for key, entry in names.items() if entry} | _placement(service)
    unwritten = {key: value for key, value in needed.items() if value and key not in settings}
    for key, value in (unwritten | _new_settings(service, destination)).items():
        pending.set_value(editor.file, [*keys, key], value)
    return pending


def require_only_this_change(before: Fleet, after: Fleet, old: str, new: str) -> None:
    """Raise unless the edited inventory has the service under its new label alone, and every other as it was."""

    def settings(fleet: Fleet) -> dict[str, Service]:
        return {each.label: replace(each, extends=None, successor=None) for each in fleet.services()}

    was = settings(before)
    now = settings(after)
    if others := sorted(label for label in (was | now).keys() - {old, new} if was.get(label) != now.get(label)):
        raise HostctlError(
            f"{was[old].where()}: the edit would also change {', '.join(others)}, which shares its YAML. "
            f"Give {old} an entry of its own in host_vars first."
        )
    if new not in now or (old != new and old in now):
        raise HostctlError(
            f"{was[old].where()}: after the edit, Ansible would not read {new} in place of {old}, since another "
            "variable overrides it. Give each host's services one place in host_vars first."
        )


def _children(fleet: Fleet, service: Service) -> list[Service]:
    return [other for other in fleet.hosts[service.host].services.values() if other.extends == service.name]


def _follow_successors(entries: _EntryEditor, fleet: Fleet, service: Service, host: str, name: str) -> None:
    namesakes = [other for other in fleet.services() if other.name == service.name]
    for other in fleet.services():
        # A name that several hosts have means the one beside it.
        is_meant_by_name = other.successor == service.name and (other.host == service.host or len(namesakes) == 1)
        if is_meant_by_name or other.successor == service.label:
            entries.set(other, "successor", name if other.host == host else f"{host}/{name}")


def _placement(service: Service) -> dict[str, Any]:
    return {
        "gpus": [gpu.name for gpu in service.gpus],
        "runtime": service.runtime.name if service.runtime else None,
        "port": None if service.port_is_picked else service.port,
    }


def _new_settings(service: Service, destination: MoveTarget) -> dict[str, Any]:
    today = _placement(service)
    port = destination.port or today["port"]
    wanted = {"gpus": [gpu.name for gpu in destination.gpus], "runtime": destination.runtime.name, "port": port}
    return {key: value for key, value in wanted.items() if value != today[key]}


def _models_to_declare(service: Service, destination: MoveTarget) -> list[Model]:
    """Return the service's models that the host does not know. Raise if it knows one's name as another model."""
    unknown = {}
    for model in filter(None, (service.model, service.draft)):
        theirs = destination.host.models.get(model.name)
        if theirs is None:
            unknown[model.name] = model
        elif model.hf and theirs.hf and (model.hf, model.file, model.quant) != (theirs.hf, theirs.file, theirs.quant):
            raise HostctlError(
                f"on {destination.host.name}, {model.name} is another model ({theirs.where()}). "
                "Give one of the two another name first."
            )
    return list(unknown.values())


def _with_inherited(entries: _EntryEditor, fleet: Fleet, service: Service) -> dict[str, Any]:
    """Return its settings as written, with those of the services that it extends, and the nulls that undo defaults."""
    services = fleet.hosts[service.host].services
    chain = [service]
    while chain[-1].extends:
        chain.append(services[chain[-1].extends])
    written = {each.name: entries.written(each) for each in chain}
    flag = partial(flag_name, service.runtime.engine) if service.runtime else extends.bare_flag
    settings = extends.flatten(list(written), written, {}, flag)
    if not fleet.hosts[service.host].default_settings:
        return settings
    return without_defaults(settings, [path for entry in written.values() for path in _null_paths(entry)])


def _null_paths(mapping: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for key, value in mapping.items():
        if value is None:
            yield (key,)
        elif isinstance(value, dict):
            yield from ((key, *path) for path in _null_paths(value))


def _write_out(
    pending: PendingEdit, file: Path, keys: tuple[str, ...], own: dict[str, Any], settings: dict[str, Any]
) -> None:
    """Replace an entry's `extends` with the settings that it brought."""
    if "extends" not in own:
        return
    for key, value in settings.items():
        if key != "extends" and (key not in own or own[key] != value):
            pending.set_key(file, [*keys, key], value)
    pending.remove_value(file, [*keys, "extends"])
