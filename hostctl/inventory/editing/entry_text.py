"""Renaming a whole entry, or taking it with its comments from one file's text to another's. Pure."""

import textwrap
from collections.abc import Sequence
from typing import Any

import yaml

from hostctl.errors import HostctlError
from hostctl.inventory.editing import yaml_edit
from hostctl.inventory.editing.yaml_edit import WrittenKey
from hostctl.inventory.editing.yaml_text import TEMPLATE, Encrypted, TemplateText, block, flow
from hostctl.inventory.editing.yaml_values import pairs_along, without_value


class _AsWrittenLoader(yaml.SafeLoader):
    """Keeps a template and a secret as what they are, so that `block` writes them back so."""


def _construct_text(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> str:
    return TemplateText(node.value) if TEMPLATE.search(node.value) else str(node.value)


_AsWrittenLoader.add_constructor("tag:yaml.org,2002:str", _construct_text)
_AsWrittenLoader.add_constructor("!vault", lambda loader, node: Encrypted(node.value))
_AsWrittenLoader.add_constructor("!unsafe", lambda loader, node: _construct_unsafe(node))


def _construct_unsafe(node: yaml.Node) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return node.value
    plain = yaml.SafeLoader("")
    if isinstance(node, yaml.MappingNode):
        return plain.construct_mapping(node, deep=True)
    assert isinstance(node, yaml.SequenceNode)
    return plain.construct_sequence(node, deep=True)


def written_value(text: str, path: Sequence[str]) -> dict[str, Any]:
    """Return an entry's settings with what its aliases stand for, and with nothing templated or decrypted."""
    value = yaml.load(text.replace("\t", " "), Loader=_AsWrittenLoader)
    for key in path:
        value = value[key]
    if not isinstance(value, dict):
        raise HostctlError(f"the entry of {path[-1]} is a template; write its settings out first")
    return value


def with_name(text: str, path: Sequence[str], name: str) -> str:
    key = _find(text, path).pair.key
    return text[: key.start_mark.index] + flow(name) + text[key.end_mark.index :]


def entry_lines(text: str, path: Sequence[str]) -> str:
    """Return an entry at the left margin, with the comments above it and in it, so that it reads the same anywhere."""
    key = _find(text, path)
    if key.mapping.flow_style:
        return block({path[-1]: written_value(text, path)})
    start, end = _span(text, key)
    margin = " " * key.pair.key.start_mark.column
    lines = "".join(line.removeprefix(margin) + "\n" for line in text[start:end].splitlines())
    events = yaml.parse(lines.replace("\t", " "), Loader=yaml.SafeLoader)
    if any(isinstance(event, yaml.AliasEvent) for event in events):
        comments = "".join(f"#{comment}\n" for comment in yaml_edit.find_comments(lines))
        return comments + block({path[-1]: written_value(text, path)})
    return lines


def without_entry(text: str, path: Sequence[str]) -> str:
    """Return the text without what `entry_lines` gives. A mapping that this leaves empty stays a mapping."""
    key = _find(text, path)
    if key.mapping.flow_style:
        return without_value(text, path)
    start, end = _span(text, key)
    before = text[:start]
    after = text[end:]
    if len(key.mapping.value) == 1:
        colon = text.index(":", _find(text, path[:-1]).pair.key.end_mark.index) + 1
        before = before[:colon] + " {}" + before[colon:]
    if before.endswith("\n\n") and (not after or after.startswith("\n")):
        before = before.removesuffix("\n")
    return before + after


def with_entry(text: str, variable: str, lines: str) -> str:
    """Return the text with the result of `entry_lines` at the end of a top-level variable, which need not exist."""
    placeholder = "hostctl-placeholder"
    # The placeholder finds the place. With a `state`, it makes an empty variable a block and not a pair of braces.
    text = yaml_edit.with_key(text, [variable, placeholder], {"state": None})
    key = _find(text, [variable, placeholder])
    if key.mapping.flow_style:
        raise HostctlError(f"{variable} is written between braces; give each of its entries a line of its own first")
    start, end = yaml_edit.line_span(text, key.pair)
    return text[:start] + textwrap.indent(lines, " " * key.pair.key.start_mark.column) + text[end:]


def _find(text: str, path: Sequence[str]) -> WrittenKey:
    root = yaml_edit.parse_root(text)
    pairs = pairs_along(root, path)
    mapping = pairs[-2].value if len(pairs) > 1 else root
    if len(pairs) < len(path) or not isinstance(mapping, yaml.MappingNode):
        raise HostctlError(f"{'.'.join(path)} comes through an alias; write it out first")
    return WrittenKey(tuple(path), mapping, pairs[-1])


def _span(text: str, key: WrittenKey) -> tuple[int, int]:
    """Return the entry's lines, with the comments right above it and the deeper ones right below."""
    start, end = yaml_edit.line_span(text, key.pair)
    margin = " " * key.pair.key.start_mark.column
    for line in reversed(text[:start].splitlines(keepends=True)):
        if not line.startswith(f"{margin}#"):
            break
        start -= len(line)
    for line in text[end:].splitlines(keepends=True):
        if not line.startswith(f"{margin} ") or not line.lstrip().startswith("#"):
            break
        end += len(line)
    return start, end
