"""Finds where YAML reads something other than what was typed, which only the source text shows."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import yaml

from hostctl.inventory.model.defaults import keys_within_entry
from hostctl.inventory.model.problems import KeyPath, Problem, describe_key_path
from hostctl.inventory.model.values import PREFIX, Location
from hostctl.inventory.reading.origins import Position
from hostctl.inventory.reading.variables import is_secret
from hostctl.inventory.reading.vars_files import LOADER

RETYPED_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float", "tag:yaml.org,2002:timestamp")
PLAINLY_A_NUMBER = re.compile(r"-?(0?\.\d+|\d\.\d*[eE][-+]\d+)")
WORD_LISTS = ("args", "cmake_args", "pip_args", "run_args")
MERGE_KEY = "<<"
COMMA = "put quotes around a value with a comma in it"
AS_TYPED = "write that, or put it in quotes to keep it as typed"

Trap = tuple[KeyPath, yaml.Node, str]


def traps_in(
    file: str, text: str, borrowed: Mapping[Position, KeyPath], defaults: Collection[str] = ()
) -> list[Problem]:
    """Return the traps in hostctl's variables, and in the numbers that their templates have `borrowed` from others.

    `defaults` are the keys that its services inherit even without `extends`.
    """
    try:
        root = yaml.compose(text, Loader=LOADER)
    except (yaml.YAMLError, UnicodeError):
        return list(_ini_traps(file, text))
    if root is None:
        return []
    return [
        Problem(message, describe_key_path(path), Location(file, node.start_mark.line + 1))
        for path, node, message in _TrapFinder(file, borrowed, defaults).traps(root, ())
    ]


def _ini_traps(file: str, text: str) -> Iterator[Problem]:
    """Under [GROUP:vars] a value is a Python literal, or else all the rest of its line."""
    for number, line in enumerate(text.splitlines(), 1):
        name, _, value = (part.strip() for part in line.partition("="))
        if not name.startswith(PREFIX):
            continue
        where = Location(file, number)
        try:
            literal = ast.parse(value, mode="eval")
            ast.literal_eval(literal)
        except (SyntaxError, ValueError):
            if re.search(r"\s[#;]", value):
                yield Problem("Ansible reads the comment as part of the value; give it a line of its own", name, where)
            continue
        for node in ast.walk(literal):
            if isinstance(node, ast.Constant) and isinstance(node.value, float):
                typed = str(ast.get_source_segment(value, node))
                if typed != str(node.value) and not PLAINLY_A_NUMBER.fullmatch(typed):
                    yield Problem(f"Ansible reads {typed} as {node.value}; {AS_TYPED}", name, where)


@dataclass
class _TrapFinder:
    file: str
    borrowed: Mapping[Position, KeyPath]
    defaults: Collection[str]
    seen: set[tuple[int, bool]] = field(default_factory=set)

    def traps(self, node: yaml.Node, path: KeyPath) -> Iterator[Trap]:
        """`path` is empty until the walk enters a hostctl_ variable."""
        # An alias leads to a node again, which matters only if it is now inside such a variable for the first time.
        visit = (id(node), bool(path))
        if visit in self.seen:
            return
        self.seen.add(visit)
        if isinstance(node, yaml.MappingNode):
            yield from self._mapping_traps(node, path)
        elif isinstance(node, yaml.SequenceNode):
            if path and path[-1] in WORD_LISTS:
                yield from _split_words(node, path)
            for item in node.value:
                yield from self.traps(item, path)
        elif node.tag in RETYPED_TAGS:
            position = (Location(self.file, node.start_mark.line + 1), node.start_mark.column + 1)
            if not path:
                path = self.borrowed.get(position, ())
            if path:
                yield from _retyped(node, path)

    def _mapping_traps(self, node: yaml.MappingNode, path: KeyPath) -> Iterator[Trap]:
        lines: dict[str, int] = {}
        extends = any(key.value == "extends" for key, _ in node.value)
        is_service = bool(path) and str(path[0]).startswith("hostctl_services")
        for key, value in node.value:
            name = str(key.value)
            inherits = extends or (is_service and name in self.defaults)
            inner = _path_below(path, name)
            is_empty = value.tag.endswith(":null") and value.value == ""
            if inner and name in lines and name != MERGE_KEY:
                remedy = "merge the two" if isinstance(value, yaml.MappingNode) else "keep one"
                yield inner, key, f"is also on line {lines[name] + 1}, which YAML would drop; {remedy}"
            elif inner and is_empty:
                if node.flow_style and _follows_closely(node, key):
                    yield inner, key, f"YAML read this as a key with no value; {COMMA}"
                elif advice := _advice_for_empty(inner, inherits=inherits, in_flow=bool(node.flow_style)):
                    yield inner, key, f"has no value; {advice}"
            lines[name] = key.start_mark.line
            yield from self.traps(value, inner)


def _path_below(path: KeyPath, key: str) -> KeyPath:
    if key == MERGE_KEY:
        return path
    if path or key.startswith(PREFIX):
        return (*path, key)
    return ()


def _advice_for_empty(path: KeyPath, *, inherits: bool, in_flow: bool) -> str | None:
    """Say what to write for a key with no value, or return None where that is harmless.

    YAML reads nothing as null, which removes the key. That is seldom what a forgotten value meant.
    """
    keys = keys_within_entry(path)
    if len(keys) == 2 and keys[0] == "args":
        return "write true for a bare flag, or null to leave it out"
    if inherits and len(keys) == 1:
        return "remove the line to inherit it, or write null to drop what it inherits"
    if len(keys) == 3 and keys[0] == "unit":
        return 'give it one, or write "" to reset the directive, or null to leave it out'
    if in_flow or is_secret(path) or (len(keys) == 2 and keys[0] == "env"):
        return "give it one, or write null to leave it out"
    return None


def _follows_closely(mapping: yaml.MappingNode, key: yaml.Node) -> bool:
    return any(_only_a_comma_between(value, key) for _, value in mapping.value)


def _only_a_comma_between(one: yaml.Node, other: yaml.Node) -> bool:
    return bool(one.end_mark.index + 1 == other.start_mark.index)


def _split_words(words: yaml.SequenceNode, path: KeyPath) -> Iterator[Trap]:
    """[--tensor-split, 1,1] is three words. A list with no space after any comma is only a style."""
    if not words.flow_style:
        return
    pairs = list(pairwise(words.value))
    unspaced = [(one, other) for one, other in pairs if _only_a_comma_between(one, other)]
    if len(unspaced) == len(pairs):
        return
    for one, other in unspaced:
        if all(isinstance(word, yaml.ScalarNode) and not word.style for word in (one, other)):
            yield path, one, f"YAML reads {one.value},{other.value} as two words; {COMMA}, or a space after the comma"


def _retyped(node: yaml.Node, path: KeyPath) -> Iterator[Trap]:
    """Find a number or a date that would reach hostctl spelt differently, as 1.10 would as 1.1."""
    value = yaml.load(node.value, Loader=LOADER)
    typed = node.value
    read = value.isoformat() if node.tag.endswith("timestamp") else str(value)
    if read == typed:
        return
    is_meant_as_number = PLAINLY_A_NUMBER.fullmatch(typed) and ("args" in path or "shape" in path)
    if "api_key" in path or "api_keys" in path or "hostctl_hf_token" in path or "secret_env" in path:
        yield path, node, "YAML reads this secret as another number; put it in quotes"
    elif not is_meant_as_number:
        yield path, node, f"YAML reads {typed} as {read}; {AS_TYPED}"
