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
_VARIABLE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(:?[-+?])?)")


class Override:
    """Marks a value tagged !override, which replaces the one that it would be merged with."""


class OverrideList(list[Any], Override): ...


class OverrideMapping(dict[str, Any], Override): ...


def load(text: str) -> Any:
    """The document with each scalar as it was typed: to Compose, 22:22 is no number and `on` no boolean."""
    try:
        _refuse_unbounded(text)
        return _plain(yaml.compose(text, Loader=yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        raise InvalidInput(f"{line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InvalidInput("it holds characters that YAML does not allow") from None


def _refuse_unbounded(text: str) -> None:
    """Counts what the aliases would expand to, without expanding them."""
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
                f"the YAML expands past {_MAX_NODES} values or {_MAX_DEPTH} levels; no Compose file does"
            )


def _plain(node: yaml.Node | None) -> Any:
    if node is None or node.tag in ("tag:yaml.org,2002:null", "!reset"):
        return None
    if isinstance(node, yaml.SequenceNode):
        return (OverrideList if node.tag == "!override" else list)(_plain(item) for item in node.value)
    if isinstance(node, yaml.MappingNode):
        yaml.constructor.SafeConstructor().flatten_mapping(node)
        kind = OverrideMapping if node.tag == "!override" else dict
        return kind((str(_plain(key)), _plain(value)) for key, value in node.value)
    return node.value


def interpolated(value: Any, env: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return type(value)((key, interpolated(item, env)) for key, item in value.items())
    if isinstance(value, list):
        return type(value)(interpolated(item, env) for item in value)
    return _interpolate(value, env) if isinstance(value, str) else value


def _interpolate(text: str, env: Mapping[str, str]) -> str:
    result, at = "", 0
    while match := _VARIABLE.search(text, at):
        result += text[at : match.start()]
        at = match.end()
        if match[3]:
            end = _closing_brace(text, at)
            if end is None or (end > at and not match[4]):
                raise InvalidInput(f"${{{match[3]}... is not a substitution that Compose knows; write $$ for a plain $")
            result += _substitute(match[3], match[4] or "", text[at:end], env)
            at = end + 1
        else:
            result += match[1] or env.get(match[2], unset(match[2]))
        if len(result) > MAX_BYTES:
            raise InvalidInput("its variables expand past 1 MB")
    return result + text[at:]


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for at in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[at], 0)
        if not depth:
            return at
    return None


def _substitute(name: str, action: str, alternative: str, env: Mapping[str, str]) -> str:
    is_set = bool(env.get(name)) if action.startswith(":") else name in env
    if action.endswith("+"):
        return _interpolate(alternative, env) if is_set else ""
    if is_set:
        return env[name]
    return _interpolate(alternative, env) if action.endswith("-") else unset(name)


def dotenv(text: str, caller: Mapping[str, str]) -> dict[str, str]:
    """A value is interpolated unless it is in single quotes."""
    env: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value is not None:
            is_literal = binding.original.string.partition("=")[2].lstrip().startswith("'")
            env[binding.key] = binding.value if is_literal else _interpolate(binding.value, {**env, **caller})
    return env
