"""A rollback's edits to the user's files, made in memory and read back through Ansible before any is saved."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import yaml

from hostctl.agent.frozen import frozen
from hostctl.agent.redact import secrets_in_command
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.deploy.plan.entry_changes import SERVICE, as_typed, differing_keys, find_value, is_same_value
from hostctl.deploy.rollback.choice import Destination, Goal
from hostctl.deploy.rollback.followers import Follower, find_followers, why_they_cannot_follow
from hostctl.deploy.rollback.lines import NewEntry, ValueEdit, plan_edits
from hostctl.errors import HostctlError
from hostctl.inventory.editing.entries import EntryPlace, find_entry
from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.editing.preview import preview_fleet
from hostctl.inventory.editing.state_edit import StateEdit, edit_states
from hostctl.inventory.editing.yaml_edit import YamlPair, end_index
from hostctl.inventory.editing.yaml_values import pairs_along
from hostctl.inventory.model.fleet import RETIRED, Entry, Fleet, Service
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.model.values import Location
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.inventory.reading.paths import short_path

_TEMPLATE = re.compile(r"\{[{%#]")
_NOT_WRITTEN_OUT = "its entry is in an encrypted file, or comes from a template or an anchor"


@frozen
class InventoryEdit:
    pending: PendingEdit
    wanted: Fleet
    """What the files give once it is saved."""
    states: list[StateEdit]
    lines: list[str]
    """Each change to a setting, with its place."""
    followers: list[Follower]


class CannotEdit(HostctlError):
    def __init__(self, causes: Sequence[str], lines: Sequence[str]) -> None:
        listed = "".join(f"\n  {line}" for line in lines)
        super().__init__(
            f"nothing was changed, since hostctl cannot edit the inventory safely: {'; '.join(dict.fromkeys(causes))}. "
            f"Make these edits yourself, and run `hostctl deploy`:{listed}"
        )


@frozen
class _Located:
    """An edit, and what the files say of its place before any is made."""

    edit: ValueEdit | NewEntry
    where: Location | None
    place: EntryPlace | None = None
    obstacle: str | None = None


def edit_inventory(options: InventoryOptions, fleet: Fleet, destination: Destination) -> InventoryEdit:
    """Return the edits that reach its goals and alter no other host. It raises HostctlError if there are none."""
    goals = destination.goals
    states = [StateEdit(goal.service, goal.state) for goal in goals if goal.state != goal.service.state]
    unedited = PendingEdit()
    located = [_locate(unedited, fleet, edit) for goal in goals for edit in plan_edits(fleet, goal)]
    lines = list(dict.fromkeys(f"{each.where}  {each.edit.describe()}" for each in located))
    all_lines = lines + [
        f"{edit.service.where('state')}  {edit.service.name}.state: {edit.service.state} -> {edit.state}"
        for edit in states
    ]
    if obstacles := [each.obstacle for each in located if each.obstacle]:
        raise CannotEdit(obstacles, all_lines)

    pending = _write(fleet, states, located)
    wanted = _read_back(options, pending) if pending.changed_paths else fleet
    # Where a key has gone and an inherited value shows through, null keeps that out.
    if nulls := [each for each in located if _shows_through(each.edit, wanted)]:
        pending = _write(fleet, states, located, nulls)
        wanted = _read_back(options, pending)
    followers = find_followers(fleet, wanted, destination)
    if causes := _unreached_goals(wanted, goals) + why_they_cannot_follow(followers, destination):
        raise CannotEdit(causes, all_lines)
    pending.require_writable()
    return InventoryEdit(pending, wanted, states, lines, followers)


def _locate(files: PendingEdit, fleet: Fleet, edit: ValueEdit | NewEntry) -> _Located:
    if isinstance(edit, NewEntry):
        place = _find_place(files, edit.beside)
        obstacle = None if place else _NOT_WRITTEN_OUT
        if secrets_in_command([str(edit.settings)]):
            obstacle = f"{edit.name} held a secret, and an old secret is never restored"
        return _Located(edit, edit.beside.where(), place, obstacle)

    keys = edit.change.keys
    name = ".".join(keys)
    where = edit.entry.where(name)
    place = _find_place(files, edit.entry)
    if place is None:
        return _Located(edit, where, obstacle=_NOT_WRITTEN_OUT)
    pairs = _written_pairs(files, place, keys)
    obstacle = _obstacle_in_text(files.text(place.file), pairs, name, is_written=len(pairs) > len(keys))
    if len(pairs) > len(keys) or edit.change.now is None:
        where = Location(short_path(str(place.file)), pairs[-1].key.start_mark.line + 1)
    elif obstacle is None and isinstance(edit.entry, Service):
        parent = _find_parent_that_sets(files, fleet, edit.entry, keys)
        if parent and _had_the_wanted_value(parent, edit):
            return _locate(files, fleet, replace(edit, entry=parent))
        if parent:
            where = parent.where(name)
        if sharers := _sharers(fleet, edit):
            obstacle = f"it shares {name} with {', '.join(sharers)}"
        else:
            where = edit.entry.where()
    if edit.old_secrets:
        obstacle = f"{name} held a secret, and an old secret is never restored"
    return _Located(edit, where, place, obstacle)


def _find_place(files: PendingEdit, entry: Entry) -> EntryPlace | None:
    try:
        return find_entry(files, entry)
    except HostctlError:
        return None


def _written_pairs(files: PendingEdit, place: EntryPlace, keys: Sequence[str]) -> list[YamlPair]:
    """Return the entry's own pair, and then that of each of these keys, as far as they are written."""
    return pairs_along(files.parse(place.file), [*place.keys, *keys])[len(place.keys) - 1 :]


def _obstacle_in_text(text: str, pairs: list[YamlPair], name: str, *, is_written: bool) -> str | None:
    """Say why the value at the end of these pairs cannot be replaced, if it cannot."""
    last = pairs[-1]
    if isinstance(last.value, yaml.MappingNode) and not is_written:
        return None
    written = text[last.value.start_mark.index : end_index(last.value)]
    if last.is_alias or written.startswith("&"):
        return f"{name} is an anchor or an alias"
    if written.startswith("!vault"):
        return f"{name} is encrypted"
    if _has_template(last.value):
        return f"{name} comes from a template"
    return None


def _has_template(node: yaml.Node) -> bool:
    if node.tag == "!unsafe":
        return False
    if isinstance(node, yaml.ScalarNode):
        return bool(_TEMPLATE.search(node.value))
    if isinstance(node, yaml.MappingNode):
        return any(_has_template(value) for _, value in node.value)
    if isinstance(node, yaml.SequenceNode):
        return any(map(_has_template, node.value))
    return _has_template(node.value)


def _find_parent_that_sets(files: PendingEdit, fleet: Fleet, service: Service, keys: Sequence[str]) -> Service | None:
    """Return the nearest service that it extends in which this value is written."""
    while service.extends:
        service = fleet.hosts[service.host].services[service.extends]
        place = _find_place(files, service)
        if place and len(_written_pairs(files, place, keys)) > len(keys):
            return service
    return None


def _had_the_wanted_value(parent: Service, edit: ValueEdit) -> bool:
    """Whether the change was made in the parent's line, and so is to be undone there."""
    entry = edit.goal.neighbours.get(parent.name)
    return entry is not None and is_same_value(find_value(entry[SERVICE], edit.change.keys), edit.change.wanted)


def _sharers(fleet: Fleet, edit: ValueEdit) -> list[str]:
    """Return the other services that have this inherited value, if it is the shared line that was changed.

    If a neighbour had the value already, the service has only lost a line of its own, and gets that back.
    """
    keys = edit.change.keys
    neighbours = edit.goal.neighbours.values()
    if any(is_same_value(find_value(entry[SERVICE], keys), edit.change.now) for entry in neighbours):
        return []
    others = [other for other in fleet.services() if other != edit.entry and other.state != RETIRED]
    values = {other.label: find_value(resolved_entry(other)[SERVICE], keys) for other in others}
    return [label for label, value in values.items() if is_same_value(value, edit.change.now)]


def _write(
    fleet: Fleet, states: list[StateEdit], located: list[_Located], nulls: Sequence[_Located] = ()
) -> PendingEdit:
    pending = edit_states(fleet, states)
    for each in located:
        edit = each.edit
        assert each.place is not None
        file, entry_keys = each.place
        if isinstance(edit, NewEntry):
            pending.set_key(file, [*entry_keys[:-1], edit.name], edit.settings)
        elif edit.change.wanted is None and each not in nulls:
            _remove(pending, each.place, edit.change.keys)
        else:
            change = edit.change
            pending.set_value(
                file, [*entry_keys, *change.keys], as_typed(change.keys, change.wanted), order=change.order
            )
    return pending


def _remove(pending: PendingEdit, place: EntryPlace, keys: Sequence[str]) -> None:
    """Remove a key, and each mapping that had nothing else. Left empty, that would drop all that it inherits."""
    pairs = _written_pairs(pending, place, keys)
    if len(pairs) <= len(keys):
        return
    length = len(keys)
    while length > 1 and len(pairs[length - 1].value.value) == 1:
        length -= 1
    pending.remove_value(place.file, [*place.keys, *keys[:length]])


def _read_back(options: InventoryOptions, pending: PendingEdit) -> Fleet:
    try:
        return preview_fleet(options, pending)
    except InvalidInventory as error:
        problems = "".join(f"\n  {replace(problem, location=None)}" for problem in error.problems)
        raise HostctlError(
            "nothing was changed, since the old settings need something that has gone from the inventory, or no "
            f"longer suit it. Put that right, and run the command again:{problems}"
        ) from None


def _shows_through(edit: ValueEdit | NewEntry, wanted: Fleet) -> bool:
    if isinstance(edit, NewEntry) or not isinstance(edit.entry, Service) or edit.change.wanted is not None:
        return False
    return find_value(resolved_entry(wanted.service(edit.entry.label))[SERVICE], edit.change.keys) is not None


def _unreached_goals(after: Fleet, goals: Iterable[Goal]) -> list[str]:
    """Say what the edits fail to change."""
    causes = []
    for goal in goals:
        edited = after.service(goal.service.label)
        keys = []
        if goal.entry and goal.state != RETIRED:
            keys = differing_keys(resolved_entry(edited), goal.entry)
        if edited.state != goal.state:
            keys.append("state")
        if keys:
            causes.append(f"an anchor, a template or another file also sets {', '.join(keys)} of {edited.label}")
    return causes
