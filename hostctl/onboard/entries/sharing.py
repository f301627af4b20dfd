"""Services that repeat each other's flags come to share them through `extends`."""

from typing import Any

from hostctl.inventory.model.extends import MERGED_LEVELS, NEVER_INHERITED

Entry = dict[str, Any]
_FEWEST_SHARED_FLAGS = 2
# These are what tells one service from another, so each entry states its own.
_ALWAYS_STATED = ("state", "model")


def with_shared_flags(services: dict[str, Entry]) -> dict[str, Entry]:
    """Return the same services, each extending the sibling that saves it the most flags, if any does."""
    parents: dict[str, Entry] = {}
    shortened = {}
    for name, entry in sorted(services.items(), key=lambda item: len(item[1].get("args", ()))):
        savings = {parent: _flags_saved(entry, other) for parent, other in parents.items()}
        best = max(savings, key=savings.__getitem__, default=None)
        if best is not None and savings[best] >= _FEWEST_SHARED_FLAGS:
            shortened[name] = {"state": entry["state"], "extends": best, **_difference(entry, parents[best])}
        else:
            parents[name] = entry
    return {name: shortened.get(name, entry) for name, entry in services.items()}


def _flags_saved(entry: Entry, parent: Entry) -> int:
    args = entry.get("args")
    inherited = parent.get("args")
    if entry["runtime"] != parent["runtime"] or not isinstance(args, dict) or not isinstance(inherited, dict):
        return 0
    if any(entry.get(key) != parent.get(key) for key in ("unit", "secret_env")):
        return 0
    return len(args) - len(_changed_keys(args, inherited))


def _difference(entry: Entry, parent: Entry) -> Entry:
    own = {}
    for key, value in _changed_keys(entry, parent).items():
        if key in MERGED_LEVELS and isinstance(value, dict) and isinstance(parent.get(key), dict):
            own[key] = _changed_keys(value, parent[key])
        elif value is not None or key not in NEVER_INHERITED:
            own[key] = value
    return {key: entry[key] for key in entry if key in (*_ALWAYS_STATED, *NEVER_INHERITED)} | own


def _changed_keys(own: dict[str, Any], inherited: dict[str, Any]) -> dict[str, Any]:
    """Return what turns `inherited` into `own`. None removes a key. The texts are compared, since True equals 1."""
    changed = {key: value for key, value in own.items() if key not in inherited or repr(inherited[key]) != repr(value)}
    return changed | {key: None for key in inherited if key not in own}
