"""Changing a service's `state:` in the user's own file, and no other byte."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path

from hostctl.agent.frozen import frozen
from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.pending_edit import PendingEdit
from hostctl.inventory.editing.yaml_edit import WrittenKey, find_keys, find_pair, written_word
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.inventory.model.values import Location


@frozen
class StateEdit:
    service: Service
    state: str
    added: Mapping[str, str] = field(default_factory=dict)
    """The reason and the successor of a retirement."""


class NotEditable(HostctlError):
    def __init__(self, edit: StateEdit, cause: str) -> None:
        where = edit.service.where("state") or edit.service.host
        super().__init__(
            f"{where}: the state of {edit.service.name} cannot be edited safely: {cause}. "
            f"Make it `state: {edit.state}` there yourself, and run `hostctl deploy`."
        )


def edit_states(fleet: Fleet, edits: list[StateEdit]) -> PendingEdit:
    """Return these edits made, and not yet saved. Raises NotEditable."""
    pending = PendingEdit()
    # The edits go from the bottom up, since an added key moves the lines below it.
    for edit in sorted(edits, key=_state_line, reverse=True):
        path, state = _find_state(pending, fleet, edit)
        _require_own_value(pending.text(path), state, edit)
        pending.set_word(path, state.pair.value, str(edit.state))
        # Each goes right behind the state, so the last is written first.
        for name, value in reversed(list(edit.added.items())):
            pending.set_key(path, [*state.path[:-1], name], value, after="state")
    return pending


def _state_line(edit: StateEdit) -> int:
    where = edit.service.where("state")
    if where is None or where.line is None:
        return 0
    return where.line


def _find_state(pending: PendingEdit, fleet: Fleet, edit: StateEdit) -> tuple[Path, WrittenKey]:
    """Return the file and the key that set the state of this service, and of no other."""
    service = edit.service
    where = service.where("state")
    if where is None or where.line is None:
        raise NotEditable(edit, "it is not written in a YAML file")
    sharing = [other.label for other in fleet.services() if other != service and _share_a_state(other, service)]
    if sharing:
        raise NotEditable(edit, f"that line also sets the state of {', '.join(sharing)}")
    path = Path(where.file).resolve()
    try:
        root = pending.parse(path)
    except InvalidInput:
        raise NotEditable(edit, "its file is encrypted, or is not YAML") from None
    keys = [key for key in find_keys(root, "state", where.line) if key.path[-2:] == (service.name, "state")]
    if len(keys) != 1:
        raise NotEditable(edit, "it comes from an anchor, a template or an encrypted file")
    return path, keys[0]


def _require_own_value(text: str, state: WrittenKey, edit: StateEdit) -> None:
    if state.pair.is_alias or written_word(text, state.pair.value).lower() != edit.service.state:
        raise NotEditable(edit, "it is an anchor, an alias or a template")
    if edit.added and text[state.mapping.start_mark.index] == "&":
        raise NotEditable(edit, "its entry is an anchor, so others would take its reason and successor")
    replaced = [find_pair(state.mapping, name) for name in edit.added]
    if any(pair.is_alias for pair in replaced if pair):
        raise NotEditable(edit, "its reason or successor is an alias")


def _share_a_state(one: Service, other: Service) -> bool:
    if _real_location(one.where("state")) != _real_location(other.where("state")):
        return False
    # Two entries that start on one line have a state each. If they start apart, one is an alias of the other.
    return one.name == other.name or _real_location(one.where()) != _real_location(other.where())


def _real_location(where: Location | None) -> tuple[Path, int | None] | None:
    """Links are followed, since two hosts' files may be links to one."""
    if where is None:
        return None
    return Path(where.file).resolve(), where.line
