"""Comparing and rewinding resolved entries, which `entry.py` makes and hosts keep. Pure."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hostctl.agent.frozen import frozen

ResolvedEntry = Mapping[str, Any]

SERVICE = "service"
REFERENCES = ("runtime", "model", "draft")
_NEVER_RESTORED = ("state", "page", "reason", "successor")
# These describe a runtime or a model, and do not choose it.
_DESCRIPTIONS = ("size", "shape", "format", "formats", "version", "sha256", "checksums")
_DURATIONS = ("idle_timeout", "start_timeout", "drain_timeout", "watchdog")
_KEYS_OF_WORDS = ("env", "unit", "cmake_args", "pip_args", "container")
_PLAIN_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")


@frozen
class SettingChange:
    """One value of an entry. None stands for a key that is not set."""

    keys: tuple[str, ...]
    now: Any
    wanted: Any
    order: tuple[str, ...] = ()
    """The wanted keys of its mapping."""


def compare_settings(now: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[SettingChange]:
    """Return what differs between two services, runtimes or models, flag by flag and variable by variable."""
    changes = _compare((), now, wanted)
    return [change for change in changes if change.keys[0] not in _NEVER_RESTORED]


def is_same_source(one: Mapping[str, Any] | None, other: Mapping[str, Any] | None) -> bool:
    """Whether two runtimes, or two models, give a service the same."""
    if one is None or other is None:
        return one is other
    return all(change.keys[0] in _DESCRIPTIONS for change in compare_settings(one, other))


def differing_keys(one: ResolvedEntry, other: ResolvedEntry) -> list[str]:
    """Return the service's keys that differ. A runtime or a model counts by what it is, and not by its name."""
    keys = [change.keys[0] for change in compare_settings(one[SERVICE], other[SERVICE])]
    keys = [key for key in dict.fromkeys(keys) if key not in REFERENCES]
    return keys + [key for key in REFERENCES if not is_same_source(one.get(key), other.get(key))]


def undo_change(entry: ResolvedEntry, before: ResolvedEntry, after: ResolvedEntry) -> ResolvedEntry:
    """Return the entry with each key that one change altered as it was before."""
    undone = {**entry, SERVICE: dict(entry[SERVICE])}
    for key in differing_keys(before, after):
        _copy_key(key, before[SERVICE], undone[SERVICE])
        if key in REFERENCES:
            _copy_key(key, before, undone)
    return undone


def find_value(settings: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if not isinstance(settings, dict):
            return None
        settings = settings.get(key)
    return settings


def is_same_value(one: Any, other: Any) -> bool:
    """A number and its digits are the same word to a program, while 1 and true are not."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same_value, one, other))
    if one is None or other is None:
        return one is other
    return str(one) == str(other)


def as_typed(keys: tuple[str, ...], value: Any) -> Any:
    """Return a resolved value as a person would write it, where the inventory reads both alike."""
    if keys[0] in _DURATIONS and isinstance(value, float) and value.is_integer():
        return int(value)
    if keys[0] == "unit" and isinstance(value, list) and len(value) == 1:
        return as_typed(keys, value[0])
    is_words = keys[0] in _KEYS_OF_WORDS or keys == ("args",)
    if is_words and isinstance(value, list):
        return [as_typed(keys, item) for item in value]
    if is_words and isinstance(value, str) and _PLAIN_NUMBER.fullmatch(value):
        return int(value)
    return value


def _copy_key(key: str, source: Mapping[str, Any], target: dict[str, Any]) -> None:
    if key in source:
        target[key] = source[key]
    else:
        target.pop(key, None)


def _compare(parent: tuple[str, ...], now: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[SettingChange]:
    # What is wanted comes first, so that a mapping gets its new keys before it loses its last old one.
    for key in dict.fromkeys([*wanted, *now]):
        keys = (*parent, key)
        old = now.get(key)
        new = wanted.get(key)
        # A mapping under a flag is that flag's value.
        if parent != ("args",) and isinstance(old, dict | None) and isinstance(new, dict | None):
            yield from _compare(keys, old or {}, new or {})
        elif not is_same_value(old, new):
            yield SettingChange(keys, old, new, tuple(wanted) if parent else ())
