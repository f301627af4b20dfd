"""Compose's YAML, variable interpolation and .env files."""

import io
import re
from collections.abc import Mapping
from typing import Any

import yaml
from dotenv.parser import parse_stream

from hostctl.errors import InvalidInput
from hostctl.onboard.parsers.imported import MAX_BYTES
from hostctl.onboard.parsers.unknown import unset

_MAX_NODES = 100_000
_MAX_DEPTH = 50
_VARIABLE = re.compile(r"\$(?:\$|(?P<bare>[A-Za-z_]\w*)|\{(?P<braced>[A-Za-z_]\w*)(?P<operation>:?[-+?])?)")


class Override:
    """Marks a value tagged !override, which replaces the one that it would be merged with."""


class OverrideList(list[Any], Override): ...


class OverrideMapping(dict[str, Any], Override): ...


def load(text: str) -> Any:
    """Return the document with each scalar as it was typed. To Compose, 22:22 is no number and `on` no boolean."""
    try:
        _refuse_unbounded(text)
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        _refuse_repeated_keys(root)
        return _as_value(root)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        raise InvalidInput(f"{line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InvalidInput("it holds characters that YAML does not allow") from None


def _refuse_unbounded(text: str) -> None:
    """Refuse a document whose aliases would expand past the limits, without expanding them."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InvalidInput(f"the YAML expands without bound: *{event.anchor} is inside itself")
            total += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            total += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        if total > _MAX_NODES or len(opened) > _MAX_DEPTH:
            raise InvalidInput(
                f"the YAML expands past {_MAX_NODES} values or {_MAX_DEPTH} levels; no configuration does"
            )


def _refuse_repeated_keys(node: yaml.Node | None) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _refuse_repeated_keys(item)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen and key.value != "<<":
                raise InvalidInput(f"line {key.start_mark.line + 1} repeats a key; remove one of the two")
            seen.add(str(key.value))
            _refuse_repeated_keys(value)


def _as_value(node: yaml.Node | None) -> Any:
    if node is None or node.tag in ("tag:yaml.org,2002:null", "!reset"):
        return None
    if isinstance(node, yaml.SequenceNode):
        items = [_as_value(item) for item in node.value]
        return OverrideList(items) if node.tag == "!override" else items
    if isinstance(node, yaml.MappingNode):
        yaml.constructor.SafeConstructor().flatten_mapping(node)
        pairs = {str(_as_value(key)): _as_value(value) for key, value in node.value}
        return OverrideMapping(pairs) if node.tag == "!override" else pairs
    return node.value


def interpolated(value: Any, env: Mapping[str, str]) -> Any:
    """Return a document with the variables in its values filled in."""
    if isinstance(value, dict):
        return type(value)((key, interpolated(item, env)) for key, item in value.items())
    if isinstance(value, list):
        return type(value)(interpolated(item, env) for item in value)
    return _interpolate(value, env) if isinstance(value, str) else value


def _interpolate(text: str, env: Mapping[str, str]) -> str:
    result = ""
    position = 0
    while match := _VARIABLE.search(text, position):
        result += text[position : match.start()]
        position = match.end()
        if name := match["braced"]:
            end = _closing_brace(text, position)
            if end is None or (end > position and not match["operation"]):
                raise InvalidInput(f"${{{name}... is not a substitution that Compose knows; write $$ for a plain $")
            result += _substitute(name, match["operation"] or "", text[position:end], env)
            position = end + 1
        elif name := match["bare"]:
            result += env.get(name, unset(name))
        else:
            result += "$"
        if len(result) > MAX_BYTES:
            raise InvalidInput("its variables expand past 1 MB")
    return result + text[position:]


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for position in range(start, len(text)):
        if text[position] == "{":
            depth += 1
        elif text[position] == "}":
            depth -= 1
        if depth == 0:
            return position
    return None


def _substitute(name: str, operation: str, alternative: str, env: Mapping[str, str]) -> str:
    is_set = bool(env.get(name)) if operation.startswith(":") else name in env
    if operation.endswith("+"):
        return _interpolate(alternative, env) if is_set else ""
    if is_set:
        return env[name]
    return _interpolate(alternative, env) if operation.endswith("-") else unset(name)


def parse_dotenv(text: str, caller: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of a .env file. A value is interpolated unless it is in single quotes."""
    env: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value is not None:
            is_literal = binding.original.string.partition("=")[2].lstrip().startswith("'")
            env[binding.key] = binding.value if is_literal else _interpolate(binding.value, {**env, **caller})
    return env
