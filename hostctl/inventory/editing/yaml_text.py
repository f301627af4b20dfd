"""Values as the YAML that a person would write, safe from Ansible's templating."""

import json
import re
from dataclasses import field
from enum import Enum
from typing import Any

import yaml

from hostctl.agent.frozen import frozen

_WIDEST_FLOW = 100
_STEP = 2
TEMPLATE = re.compile(r"\{[{%#]|^#jinja2:")


@frozen
class VaultReference:
    """Stands where a secret was. The value is kept only to be encrypted, and is None if the source lacks it."""

    variable: str
    value: str | None = field(default=None, repr=False, compare=False)


class Encrypted(str):
    """Ansible Vault's text for a secret."""


class TemplateText(str):
    """A template that the user wrote, which Ansible is to go on rendering."""


def block(mapping: dict[str, Any], indent: int = 0) -> str:
    """Return a mapping with one key a line. A small value of a few scalars stays on its key's line."""
    margin = " " * indent
    inner_margin = " " * (indent + _STEP)
    lines = []
    for key, value in mapping.items():
        head = f"{margin}{_scalar(str(key), in_flow=False)}:"
        if isinstance(value, Encrypted):
            lines.append(f"{head} !vault |\n")
            lines += [f"{inner_margin}{line}\n" for line in value.splitlines()]
        elif not isinstance(value, dict | list):
            lines.append(f"{head} {_scalar(value, in_flow=False)}\n")
        elif not value or (indent > 0 and _is_small(value) and len(head + flow(value)) < _WIDEST_FLOW):
            lines.append(f"{head} {flow(value)}\n")
        elif isinstance(value, dict):
            lines += [f"{head}\n", block(value, indent + _STEP)]
        else:
            lines.append(f"{head}\n")
            lines += [f"{inner_margin}- {_scalar(item, in_flow=False)}\n" for item in value]
    return "".join(lines)


def flow(value: Any) -> str:
    """Return a value on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(str(key))}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    return _scalar(value, in_flow=True)


def _is_small(value: dict[str, Any] | list[Any]) -> bool:
    """A service always gets a line for each key, since people edit it."""
    if isinstance(value, list):
        return True
    is_flat = not any(isinstance(item, dict | list | Encrypted) for item in value.values())
    return is_flat and "state" not in value


def _scalar(value: Any, *, in_flow: bool) -> str:
    if isinstance(value, VaultReference):
        return f'"{{{{ {value.variable} }}}}"'
    if isinstance(value, TemplateText):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, Enum):
        value = value.value
    if not isinstance(value, str):
        return yaml.safe_dump(value).removesuffix("...\n").strip()
    is_template = bool(TEMPLATE.search(value))
    if not value.isprintable():
        quote = '"'
    elif is_template:
        quote = "'"
    else:
        quote = None
    # It is dumped as a list's one item, since a scalar needs other quotes inside brackets than outside them.
    as_list = yaml.safe_dump([value], default_flow_style=in_flow, default_style=quote, allow_unicode=True, width=2**30)
    dumped = as_list.strip()[1:-1] if in_flow else as_list.removeprefix("- ").removesuffix("\n")
    return f"!unsafe {dumped}" if is_template else dumped
