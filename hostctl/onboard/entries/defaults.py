"""Keeping `hostctl_service_defaults` from changing how a service runs that is brought in from elsewhere."""

from collections.abc import Mapping
from typing import Any

from hostctl.engines import engine_named
from hostctl.inventory.model.defaults import DEFAULTS, SettingPath, setting_paths, without_defaults
from hostctl.inventory.model.fleet import Host

# These say how hostctl looks after a service, which no source does.
_CARE_KEYS = ("ignore", "watchdog", "start_timeout", "drain_timeout", "idle_timeout")
# These only go into a unit that hostctl writes.
_UNIT_KEYS = ("user", "env", "secret_env", "unit")


def shield_entry(entry: Mapping[str, Any], host: Host | None, engine: str | None = None) -> dict[str, Any]:
    """Return the entry with a null for each of the host's defaults that would make it run otherwise."""
    defaults = _defaults_that_matter(entry, host)
    shielded = without_defaults(entry, defaults)
    # A mapping of flags cannot be put over a list of words.
    if engine and ("args",) in defaults and isinstance(entry.get("args"), dict):
        shielded["args"] = engine_named(engine).flags.words(entry["args"])
    return shielded


def describe_shielding(entry: Mapping[str, Any], host: Host | None) -> list[str]:
    """Return a remark on the defaults for which a shielded entry has null, if there are any."""
    stated = setting_paths(entry)
    keys = []
    for path in _defaults_that_matter(entry, host):
        if not any(path[: len(own)] == own or own[: len(path)] == path for own in stated):
            keys.append(".".join(path))
    if not keys:
        return []
    return [f"to run as before, it does without {', '.join(keys)} of {DEFAULTS}; remove a null to inherit that"]


def _defaults_that_matter(entry: Mapping[str, Any], host: Host | None) -> list[SettingPath]:
    if host is None:
        return []
    harmless = _CARE_KEYS if entry.get("managed", True) else (*_CARE_KEYS, *_UNIT_KEYS)
    return [path for path in host.default_settings if path[0] not in harmless]
