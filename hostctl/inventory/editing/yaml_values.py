"""Changes one value in a vars file's text by the smallest edit. Quotes, layout and every comment stay. Pure."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import yaml

from hostctl.inventory.editing.yaml_edit import (
    YamlPair,
    end_index,
    find_comments,
    find_pair,
    line_span,
    parse_root,
    with_key,
    without_key,
)
from hostctl.inventory.editing.yaml_text import TEMPLATE, block, flow

_BLOCK_STYLES = ("|", ">")
_NEEDS_ESCAPING = re.compile(rf"""['"\\]|{TEMPLATE.pattern}""")
_NEXT_COMMA = re.compile(r"(?:\s|#.*\n)*(, *)")


def pairs_along(root: yaml.Node | None, path: Sequence[str]) -> list[YamlPair]:
    """Return the pair of each key of the path, as far as they are written. An alias ends the list."""
    pairs = []
    mapping = root
    for key in path:
        pair = find_pair(mapping, key)
        if pair is None:
            break
        pairs.append(pair)
        mapping = pair.value
    return pairs


def with_value(text: str, path: Sequence[str], value: Any, *, order: Sequence[str] = ()) -> str:
    """Return the text with this value. A new key takes its place by `order`, or else goes last."""
    pairs = pairs_along(parse_root(text), path)
    if len(pairs) < len(path):
        return _with_new_key(text, path, value, pairs, order)
    key, old = pairs[-1]
    if isinstance(old, yaml.SequenceNode) and old.value and isinstance(value, list) and value:
        return _with_items(text, path, old, value)
    if _is_block(old):
        return with_key(text, path, value)
    if old.start_mark.index == old.end_mark.index:
        colon = re.compile(r"( *:)?").match(text, end_index(key))
        assert colon is not None
        return _splice(text, colon.start(), colon.end(), f": {flow(value)}")
    return _replace_node(text, old, value, in_flow=_is_flow(_parent(text, path)))


def without_value(text: str, path: Sequence[str]) -> str:
    """Return the text without this key."""
    pairs = pairs_along(parse_root(text), path)
    if len(pairs) < len(path) or not _is_flow(_parent(text, path)):
        return without_key(text, path)
    key, value = pairs[-1]
    return _cut_from_flow(text, key.start_mark.index, max(end_index(key), end_index(value)))


def _with_new_key(text: str, path: Sequence[str], value: Any, pairs: list[YamlPair], order: Sequence[str]) -> str:
    name = path[-1]
    if not pairs or len(pairs) < len(path) - 1 or name not in order:
        return with_key(text, path, value)
    parent = pairs[-1]
    place = order.index(name)
    earlier = [pair for other in order[:place] if (pair := find_pair(parent.value, other))]
    later = [pair for other in order[place:] if (pair := find_pair(parent.value, other))]
    if not later:
        return with_key(text, path, value)
    following = later[0].key.start_mark
    if _is_flow(parent.value):
        return _splice(text, following.index, following.index, f"{flow({name: value})[1:-1]}, ")
    # It goes above any comment that introduces the key after it.
    if earlier:
        _, start = line_span(text, earlier[-1])
    else:
        start = _next_line(text, end_index(parent.key))
    return _splice(text, start, start, block({name: value}, following.column))


def _with_items(text: str, path: Sequence[str], old: yaml.SequenceNode, items: list[Any]) -> str:
    written = [_comparable(node) for node in old.value]
    wanted = [str(item) for item in items]
    edits = SequenceMatcher(None, written, wanted, autojunk=False).get_opcodes()
    # They go from the end, so that the places of earlier items hold, and add first, so that the list is never empty.
    for kind, old_from, old_to, new_from, new_to in reversed(edits):
        if kind == "equal":
            continue
        replaced = min(old_to - old_from, new_to - new_from)
        for item in reversed(items[new_from + replaced : new_to]):
            text = _insert_item(text, _node_at(text, path), old_to, item)
        for index in reversed(range(old_from + replaced, old_to)):
            text = _remove_item(text, _node_at(text, path), index)
        for offset in range(replaced):
            sequence = _node_at(text, path)
            node = sequence.value[old_from + offset]
            text = _replace_node(text, node, items[new_from + offset], in_flow=_is_flow(sequence))
    return text


def _comparable(node: yaml.Node) -> str | None:
    """Return an item as `str` would show its value, or None if it has to be written again in any case."""
    if isinstance(node, yaml.ScalarNode):
        return str(node.value)
    if isinstance(node, yaml.MappingNode):
        return str({key.value: value.value for key, value in node.value})
    return None


def _insert_item(text: str, sequence: yaml.Node, index: int, item: Any) -> str:
    if _is_flow(sequence):
        if index == 0:
            start = sequence.value[0].start_mark.index
            return _splice(text, start, start, f"{flow(item)}, ")
        end = end_index(sequence.value[index - 1])
        return _splice(text, end, end, f", {flow(item)}")
    first_line = _line_start(text, sequence.value[0].start_mark.index)
    line = f"{_margin(text, first_line)}- {_spell(item, in_flow=False)}\n"
    if index == 0:
        return _splice(text, first_line, first_line, line)
    start = _next_line(text, end_index(sequence.value[index - 1]) - 1)
    if not text[:start].endswith("\n"):
        line = f"\n{line}"
    return _splice(text, start, start, line)


def _remove_item(text: str, sequence: yaml.Node, index: int) -> str:
    node = sequence.value[index]
    if _is_flow(sequence):
        return _cut_from_flow(text, node.start_mark.index, end_index(node))
    return _splice(text, _line_start(text, node.start_mark.index), _next_line(text, end_index(node) - 1), "")


def _cut_from_flow(text: str, start: int, end: int) -> str:
    """Cut an item from between brackets, with its comma, and with its line if nothing else is on that."""
    if comma := _NEXT_COMMA.match(text, end):
        text = text[: comma.start(1)] + text[comma.end(1) :]
    elif text[:start].rstrip(" ").endswith(","):
        start = len(text[:start].rstrip(" ")) - 1
    line_start = _line_start(text, start)
    line_end = _next_line(text, end)
    if not text[line_start:start].strip() and not text[end:line_end].strip():
        return _splice(text, line_start, line_end, "")
    if text[end:].startswith("#"):
        return _splice(text, start, end, " ")
    return _splice(text, start, end, "")


def _replace_node(text: str, node: yaml.Node, value: Any, *, in_flow: bool) -> str:
    start = node.start_mark.index
    end = end_index(node)
    quote = text[start]
    if quote in "'\"" and _fits_between_quotes(value):
        return _splice(text, start, end, f"{quote}{value}{quote}")
    if text[:end].endswith("\n"):
        end -= 1
    return _splice(text, start, end, _spell(value, in_flow=in_flow))


def _fits_between_quotes(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and not _NEEDS_ESCAPING.search(value)


def _spell(value: Any, *, in_flow: bool) -> str:
    if in_flow or isinstance(value, dict | list):
        return flow(value)
    return block({"key": value}).removeprefix("key: ").removesuffix("\n")


def _splice(text: str, start: int, end: int, new: str) -> str:
    """Replace a part of the text. The comments in it move above its line."""
    line_start = _line_start(text, start)
    margin = _margin(text, line_start)
    comments = "".join(f"{margin}#{comment}\n" for comment in find_comments(text[start:end]))
    return text[:line_start] + comments + text[line_start:start] + new + text[end:]


def _node_at(text: str, path: Sequence[str]) -> yaml.Node:
    return pairs_along(parse_root(text), path)[-1].value


def _parent(text: str, path: Sequence[str]) -> yaml.Node | None:
    return _node_at(text, path[:-1]) if len(path) > 1 else parse_root(text)


def _is_flow(node: yaml.Node | None) -> bool:
    return isinstance(node, yaml.CollectionNode) and bool(node.flow_style)


def _is_block(node: yaml.Node) -> bool:
    if isinstance(node, yaml.ScalarNode):
        return node.style in _BLOCK_STYLES
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _next_line(text: str, index: int) -> int:
    newline = text.find("\n", index)
    return len(text) if newline < 0 else newline + 1


def _margin(text: str, line_start: int) -> str:
    line = text[line_start : _next_line(text, line_start)]
    return " " * (len(line) - len(line.lstrip(" ")))
