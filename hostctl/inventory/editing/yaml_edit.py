"""Sets and removes keys in a vars file's text, and leaves every other byte as it is."""

from collections.abc import Sequence
from typing import Any

import yaml

from hostctl.errors import InvalidInput
from hostctl.inventory.editing.yaml_text import block, flow

Pair = tuple[yaml.Node, yaml.Node]


def root_of(text: str) -> yaml.MappingNode | None:
    """None for a file that has no variables yet."""
    # Not the C loader, whose positions count bytes.
    # This one refuses a tab between words, which Ansible's takes.
    root = yaml.compose(text.replace("\t", " "), Loader=yaml.SafeLoader)
    if root is not None and not isinstance(root, yaml.MappingNode) and root.value != "":
        raise InvalidInput("it is not a plain YAML mapping (is it encrypted as a whole?)")
    return root if isinstance(root, yaml.MappingNode) else None


def pair_of(mapping: yaml.Node | None, key: str) -> Pair | None:
    pairs = mapping.value if isinstance(mapping, yaml.MappingNode) else ()
    return next((pair for pair in pairs if pair[0].value == key), None)


def path_to(node: yaml.Node | None, key: str, line: int, depth: int = 12) -> list[str] | None:
    """The keys that lead to the one of this name on this line."""
    for name, value in node.value if isinstance(node, yaml.MappingNode) and depth else ():
        if (name.value, name.start_mark.line + 1) == (key, line):
            return [key]
        if name.start_mark.line < line <= value.end_mark.line + 1 and (path := path_to(value, key, line, depth - 1)):
            return [name.value, *path]
    return None


def with_key(text: str, path: Sequence[str], value: Any) -> str:
    """The text with this key replaced, or added at the end of its mapping."""
    mapping = root_of(text)
    if mapping is None:
        return _ended(text) + block(_nested(path, value))
    while (pair := pair_of(mapping, path[0])) and path[1:] and isinstance(pair[1], yaml.MappingNode) and pair[1].value:
        mapping, path = pair[1], path[1:]
    entry = _nested(path, value)
    if mapping.flow_style:
        start = pair[0].start_mark.index if pair else _end(mapping.value[-1][1]) if mapping.value else _end(mapping) - 1
        end = _end(pair[1]) if pair else start
        return text[:start] + ", " * bool(mapping.value and not pair) + flow(entry)[1:-1] + text[end:]
    indent = mapping.value[0][0].start_mark.column
    if pair:
        start, end = _lines_of(pair, text)
        return text[:start] + _comments(text, start, end, pair) + block(entry, indent) + text[end:]
    end = _lines_of(mapping.value[-1], text)[1]
    return _ended(text[:end]) + "\n" * (not indent) + block(entry, indent) + text[end:]


def without_key(text: str, path: Sequence[str]) -> str:
    mapping: yaml.Node | None = root_of(text)
    for key in path[:-1]:
        mapping = (pair_of(mapping, key) or (None, None))[1]
    if not (pair := pair_of(mapping, path[-1])) or not isinstance(mapping, yaml.MappingNode):
        return text
    if not mapping.flow_style:
        start, end = _lines_of(pair, text)
        return text[:start] + _comments(text, start, end, pair) + text[end:]
    return text[: pair[0].start_mark.index] + text[_end(pair[1]) :].lstrip(" ").removeprefix(",").lstrip(" ")


def _nested(path: Sequence[str], value: Any) -> dict[str, Any]:
    return {path[0]: _nested(path[1:], value) if path[1:] else value}


def _ended(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"


def _end(node: yaml.Node) -> int:
    """Where its own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return max(map(_end, last if isinstance(last, tuple) else [last]))
    return int(node.end_mark.index)


def _lines_of(pair: Pair, text: str) -> tuple[int, int]:
    start = text.rfind("\n", 0, pair[0].start_mark.index) + 1
    end = text.find("\n", max(map(_end, pair)) - 1)
    return start, len(text) if end < 0 else end + 1


def _comments(text: str, start: int, end: int, pair: Pair) -> str:
    """The comments among these lines, each on a line of its own, so that replacing the lines loses none."""
    lines, margin = text[start:end], " " * pair[0].start_mark.column
    for token in reversed(list(yaml.scan(lines.replace("\t", " "), Loader=yaml.SafeLoader))):
        if isinstance(token, yaml.ScalarToken):
            lines = lines[: token.start_mark.index] + lines[token.end_mark.index :]
    return "".join(f"{margin}#{line.partition('#')[2]}\n" for line in lines.splitlines() if "#" in line)
