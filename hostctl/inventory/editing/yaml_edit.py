"""Sets and removes keys in a vars file's text, and leaves every other byte as it is. Pure."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml

from hostctl.agent.frozen import frozen
from hostctl.errors import InvalidInput
from hostctl.inventory.editing.yaml_text import block, flow


class AliasNode(yaml.Node):
    """An alias at its own position in the text. Its value is the node that it repeats."""


class _AliasKeepingLoader(yaml.SafeLoader):
    """PyYAML gives an alias as its anchor's node, which would send an edit to the anchor's line."""

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        is_alias = isinstance(event, yaml.AliasEvent)
        node = super().compose_node(parent, index)
        if is_alias:
            return AliasNode(node.tag, node, event.start_mark, event.end_mark)
        return node


class YamlPair(NamedTuple):
    key: yaml.Node
    value: yaml.Node

    @property
    def is_alias(self) -> bool:
        return isinstance(self.value, AliasNode)

    @property
    def target(self) -> yaml.Node:
        """The value, or what it repeats if it is an alias."""
        target: yaml.Node = self.value.value if self.is_alias else self.value
        return target


@frozen
class WrittenKey:
    """A key at the place where it is written."""

    path: tuple[str, ...]
    """The keys that lead to it, and then itself."""
    mapping: yaml.MappingNode
    pair: YamlPair


def parse_root(text: str) -> yaml.MappingNode | None:
    """Return the file's variables, or None if it has none yet. Raises InvalidInput or yaml.YAMLError."""
    # The C loader's positions count bytes, so this is the Python one.
    # It refuses a tab between words, which Ansible's takes.
    root = yaml.compose(text.replace("\t", " "), Loader=_AliasKeepingLoader)
    if isinstance(root, yaml.MappingNode):
        return root
    if root is not None and root.value != "":
        raise InvalidInput("it is not a plain YAML mapping (is it encrypted as a whole?)")
    return None


def find_pair(mapping: yaml.Node | None, name: str) -> YamlPair | None:
    if isinstance(mapping, yaml.MappingNode):
        for key, value in mapping.value:
            if key.value == name:
                return YamlPair(key, value)
    return None


def find_keys(root: yaml.Node | None, name: str, line: int) -> list[WrittenKey]:
    """Return the keys of this name on this line, counted from 1. What an alias repeats is not found again."""
    keys = _written_keys(root, ())
    return [each for each in keys if each.path[-1] == name and each.pair.key.start_mark.line + 1 == line]


def _written_keys(node: yaml.Node | None, path: tuple[str, ...]) -> Iterator[WrittenKey]:
    if not isinstance(node, yaml.MappingNode):
        return
    for key, value in node.value:
        yield WrittenKey((*path, key.value), node, YamlPair(key, value))
        yield from _written_keys(value, (*path, key.value))


def with_key(text: str, path: Sequence[str], value: Any, *, after: str | None = None) -> str:
    """Return the text with this key set.

    A new key goes at the end of its mapping, or behind its sibling `after`, whose value must be a one-line scalar.
    """
    root = parse_root(text)
    if root is None:
        return _with_line_end(text) + block(_nested(path, value))
    mapping, path = _innermost_mapping(root, path)
    entry = _nested(path, value)
    if pair := find_pair(mapping, path[0]):
        return _replace_pair(text, mapping, pair, entry)
    if after and (sibling := find_pair(mapping, after)):
        return _insert_after(text, mapping, sibling, entry)
    return _append(text, mapping, entry)


def without_key(text: str, path: Sequence[str]) -> str:
    """Return the text without this key. Its comments stay."""
    root = parse_root(text)
    if root is None:
        return text
    mapping, path = _innermost_mapping(root, path)
    pair = find_pair(mapping, path[0])
    if pair is None or len(path) > 1:
        return text
    if mapping.flow_style:
        rest = text[end_index(pair.value) :].lstrip(" ").removeprefix(",").lstrip(" ")
        return text[: pair.key.start_mark.index] + rest
    return _replace_lines(text, pair, "")


def written_word(text: str, scalar: yaml.Node) -> str:
    """Return a scalar as it was typed, with its anchor or tag, and without its quotes."""
    return text[scalar.start_mark.index : scalar.end_mark.index].strip("'\"")


def with_word(text: str, scalar: yaml.Node, word: str) -> str:
    """Return the text with another word for this scalar, in the same quotes. The word must need none."""
    start, end = scalar.start_mark.index, scalar.end_mark.index
    return text[:start] + text[start:end].replace(written_word(text, scalar), word) + text[end:]


def _innermost_mapping(mapping: yaml.MappingNode, path: Sequence[str]) -> tuple[yaml.MappingNode, Sequence[str]]:
    """Follow the path through mappings that have keys, and return the last of them with the rest of the path."""
    while len(path) > 1:
        pair = find_pair(mapping, path[0])
        if pair is None or not isinstance(pair.target, yaml.MappingNode) or not pair.target.value:
            break
        mapping = pair.target
        path = path[1:]
    return mapping, path


def _replace_pair(text: str, mapping: yaml.MappingNode, pair: YamlPair, entry: dict[str, Any]) -> str:
    if mapping.flow_style:
        return text[: pair.key.start_mark.index] + _without_braces(entry) + text[end_index(pair.value) :]
    return _replace_lines(text, pair, block(entry, _indent(mapping)))


def _insert_after(text: str, mapping: yaml.MappingNode, sibling: YamlPair, entry: dict[str, Any]) -> str:
    end = end_index(sibling.value)
    if mapping.flow_style:
        return f"{text[:end]}, {_without_braces(entry)}{text[end:]}"
    # The new lines end as the sibling's does, since a file may mix the kinds.
    line_end = re.compile(r"\r\n?|\n|\Z").search(text, end)
    assert line_end is not None
    lines = "\n" + block(entry, _indent(mapping)).removesuffix("\n")
    return text[: line_end.start()] + lines.replace("\n", line_end[0] or "\n") + text[line_end.start() :]


def _append(text: str, mapping: yaml.MappingNode, entry: dict[str, Any]) -> str:
    if not mapping.value:
        closing_brace = end_index(mapping) - 1
        return text[:closing_brace] + _without_braces(entry) + text[closing_brace:]
    last = YamlPair(*mapping.value[-1])
    if mapping.flow_style:
        return _insert_after(text, mapping, last, entry)
    _, end = line_span(text, last)
    indent = _indent(mapping)
    empty_line = "\n" if indent == 0 else ""
    return _with_line_end(text[:end]) + empty_line + block(entry, indent) + text[end:]


def _replace_lines(text: str, pair: YamlPair, new_lines: str) -> str:
    """The comments among the old lines stay, each on a line of its own."""
    start, end = line_span(text, pair)
    margin = " " * pair.key.start_mark.column
    comments = "".join(f"{margin}#{comment}\n" for comment in find_comments(text[start:end]))
    return text[:start] + comments + new_lines + text[end:]


def find_comments(lines: str) -> list[str]:
    """Return the text after the # of each comment."""
    # The scalars are cut out first, since a # inside one starts no comment.
    for token in reversed(list(yaml.scan(lines.replace("\t", " "), Loader=yaml.SafeLoader))):
        if isinstance(token, yaml.ScalarToken):
            start, end = token.start_mark.index, token.end_mark.index
            header = lines[start:end].partition("\n")[0] + "\n" if token.style in ("|", ">") else ""
            lines = lines[:start] + header + lines[end:]
    return [line.partition("#")[2] for line in lines.splitlines() if "#" in line]


def line_span(text: str, pair: YamlPair) -> tuple[int, int]:
    """Return where the pair's first line starts, and where its last one ends."""
    start = text.rfind("\n", 0, pair.key.start_mark.index) + 1
    newline = text.find("\n", max(end_index(pair.key), end_index(pair.value)) - 1)
    if newline < 0:
        return start, len(text)
    return start, newline + 1


def end_index(node: yaml.Node) -> int:
    """Return where a node's own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, yaml.MappingNode) and not node.flow_style:
        key, value = node.value[-1]
        return max(end_index(key), end_index(value))
    if isinstance(node, yaml.SequenceNode) and not node.flow_style:
        return end_index(node.value[-1])
    return int(node.end_mark.index)


def _indent(mapping: yaml.MappingNode) -> int:
    first_key, _ = mapping.value[0]
    return int(first_key.start_mark.column)


def _nested(path: Sequence[str], value: Any) -> dict[str, Any]:
    if len(path) == 1:
        return {path[0]: value}
    return {path[0]: _nested(path[1:], value)}


def _without_braces(entry: dict[str, Any]) -> str:
    return flow(entry)[1:-1]


def _with_line_end(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"
