"""Changing a service's `state:` in the user's own file, and no other byte."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.editing.text_file import TextFile
from hostctl.inventory.editing.yaml_edit import Pair, pair_of, root_of, with_key
from hostctl.inventory.editing.yaml_text import block, flow
from hostctl.inventory.model.fleet import Fleet, Service
from hostctl.inventory.model.values import Location

Entry = tuple[tuple[str, ...], yaml.MappingNode, Pair]
"""A service's path of keys, its mapping and its state."""


@dataclass(frozen=True)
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


def edited_files(fleet: Fleet, edits: list[StateEdit]) -> list[TextFile]:
    """The files with these edits made, and not yet saved. Raises NotEditable."""
    files: dict[Path, TextFile] = {}
    # From the bottom up, since an added key moves the lines below it.
    for edit in sorted(edits, key=lambda edit: -(getattr(edit.service.where("state"), "line", None) or 0)):
        where = edit.service.where("state")
        if where is None or where.line is None:
            raise NotEditable(edit, "it is not written in a YAML file")
        path = Path(where.file).resolve()
        if sharing := [s.label for s in fleet.services() if s != edit.service and _is_same_key(s, edit.service)]:
            raise NotEditable(edit, f"that line also sets the state of {', '.join(sharing)}")
        file = files.setdefault(path, TextFile.read(path))
        file.text = with_state(file.text, where.line, edit)
    return list(files.values())


def _is_same_key(one: Service, other: Service) -> bool:
    """Two services of one name share their entry. Two of other names on one line have a key each, or an alias."""
    is_same_line = _real(one.where("state")) == _real(other.where("state"))
    return is_same_line and (one.name == other.name or _real(one.where()) != _real(other.where()))


def _real(where: Location | None) -> tuple[Path, int | None] | None:
    """Two hosts' files may be links to one."""
    return (Path(where.file).resolve(), where.line) if where else None


def with_state(text: str, line: int, edit: StateEdit) -> str:
    try:
        found = [entry for entry in _entries(root_of(text), (), set()) if entry[0][-1] == edit.service.name]
    except (InvalidInput, yaml.YAMLError):
        raise NotEditable(edit, "its file is encrypted, or is not YAML") from None
    found = [(path, entry, pair) for path, entry, pair in found if pair[0].start_mark.line + 1 == line]
    if len(found) != 1:
        raise NotEditable(edit, "it comes from an anchor, a template or an encrypted file")
    path, entry, (key, value) = found[0]
    start, end = value.start_mark.index, value.end_mark.index
    typed = text[start:end].strip("'\"")
    if start < key.end_mark.index or typed.lower() != edit.service.state:
        raise NotEditable(edit, "it is an anchor, an alias or a template")
    if edit.added and text[entry.start_mark.index] == "&":
        raise NotEditable(edit, "its entry is an anchor, so others would take its reason and successor")
    replaced = {name: pair for name in edit.added if (pair := pair_of(entry, name))}
    if any(old.start_mark.index < name.end_mark.index for name, old in replaced.values()):
        raise NotEditable(edit, "its reason or successor is an alias")
    new = {name: content for name, content in edit.added.items() if name not in replaced}
    rest = _with_keys(text[end:], new, None if entry.flow_style else key.start_mark.column) if new else text[end:]
    text = text[:start] + text[start:end].replace(typed, edit.state) + rest
    for name in replaced:
        text = with_key(text, [*path, name], edit.added[name])
    return text


def _with_keys(rest: str, keys: dict[str, str], indent: int | None) -> str:
    """The text after a state, with these keys next: on its line in flow style, or else below it."""
    if indent is None:
        return f", {flow(keys)[1:-1]}{rest}"
    ending = re.search(r"\r\n?|\n|\Z", rest)
    assert ending is not None
    lines = "\n" + block(keys, indent).removesuffix("\n")
    return rest[: ending.start()] + lines.replace("\n", ending[0] or "\n") + rest[ending.start() :]


def _entries(node: yaml.Node | None, path: tuple[str, ...], seen: set[int]) -> Iterator[Entry]:
    """Each mapping that has a state, where it is written and not where an alias repeats it."""
    if isinstance(node, yaml.MappingNode) and id(node) not in seen:
        seen.add(id(node))
        if path and (pair := pair_of(node, "state")):
            yield path, node, pair
        for key, value in node.value:
            yield from _entries(value, (*path, key.value), seen)
