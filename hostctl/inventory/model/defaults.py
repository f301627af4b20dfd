"""`hostctl_service_defaults`: the settings under every service, and how an entry does without them."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hostctl.inventory.model.extends import MERGED_LEVELS
from hostctl.inventory.model.problems import KeyPath

DEFAULTS = "hostctl_service_defaults"

SettingPath = tuple[str, ...]
"""The keys that lead to one setting of a service, like ("user",), ("args", "jinja") or ("unit", "Service", "Nice")."""


def keys_within_entry(path: KeyPath) -> KeyPath:
    """Return what follows a table's variable and the entry's name. The defaults are an entry with no name."""
    return path[1:] if path[:1] == (DEFAULTS,) else path[2:]


def setting_paths(entry: Mapping[Any, Any]) -> tuple[SettingPath, ...]:
    """Return the path of each setting that is inherited by itself."""
    return tuple(path for key, value in entry.items() for path in _paths((str(key),), value, MERGED_LEVELS.get(key, 0)))


def _paths(path: SettingPath, value: Any, levels: int) -> Iterator[SettingPath]:
    if levels and isinstance(value, dict):
        for key, item in value.items():
            yield from _paths((*path, str(key)), item, levels - 1)
    elif value is not None:
        yield path


def without_defaults(entry: Mapping[str, Any], defaults: Collection[SettingPath]) -> dict[str, Any]:
    """Return the entry with a null for each of these defaults that it would otherwise inherit."""
    result = dict(entry)
    for key in dict.fromkeys(path[0] for path in defaults):
        below = [path[1:] for path in defaults if path[0] == key and len(path) > 1]
        if key not in entry:
            result[key] = None
        elif below and isinstance(entry[key], dict):
            result[key] = without_defaults(entry[key], below)
    return result
