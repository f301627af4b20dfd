"""`extends`: a service starts from the settings of another, and the first of them from the defaults."""

from collections.abc import Callable, Mapping
from typing import Any

from hostctl.inventory.model.values import suggestion

# These keys merge with what is inherited, through this many levels of mappings. Any other replaces it.
MERGED_LEVELS = {"args": 1, "env": 1, "container": 1, "unit": 2}
NEVER_INHERITED = ("state", "reason", "successor")
LONGEST_CHAIN = 32


class BrokenLink(Exception):
    """An `extends` cannot be followed. The fault lies with `service`, whichever service's lineage led to it."""

    def __init__(self, service: str, message: str) -> None:
        super().__init__(message)
        self.service = service


def lineage(name: str, services: Mapping[Any, Any]) -> list[str]:
    """Return the service's name, and then that of each service that it extends. It raises BrokenLink."""
    chain = [name]
    while (parent := _parent(services[chain[-1]])) is not None:
        if parent in chain:
            loop = sorted(chain[chain.index(parent) :])
            raise BrokenLink(loop[0], f"these services extend each other in a loop: {', '.join(loop)}; remove one link")
        if parent not in services:
            others = (str(other) for other in services if other != chain[-1])
            raise BrokenLink(chain[-1], f"this host has no service named {parent}; {suggestion(parent, others)}")
        if len(chain) > LONGEST_CHAIN:
            raise BrokenLink(name, f"leads through more than {LONGEST_CHAIN} services; extend one nearer the start")
        chain.append(parent)
    return chain


def _parent(entry: Any) -> str | None:
    parent = entry.get("extends") if isinstance(entry, dict) else None
    return parent if isinstance(parent, str) else None


def bare_flag(spelling: str) -> str:
    return spelling.lstrip("-").replace("_", "-")


def flatten(
    chain: list[str], services: Mapping[Any, Any], defaults: Mapping[str, Any], flag: Callable[[str], str] = bare_flag
) -> dict[str, Any]:
    """Return the first service's settings with what it inherits. `flag` gives one name for all spellings of a flag."""
    settings = {key: _merge(key, None, value, flag) for key, value in defaults.items()}
    for name in reversed(chain):
        settings = {key: value for key, value in settings.items() if key not in NEVER_INHERITED}
        if not isinstance(services[name], dict):
            continue
        for key, value in services[name].items():
            if key == "args" and isinstance(value, dict) and isinstance(settings.get(key), list):
                source = "the defaults" if settings[key] is defaults.get(key) else "the service that it extends"
                raise BrokenLink(name, f"args is a mapping here and a list in {source}; use one form")
            settings[key] = _merge(key, settings.get(key), value, flag)
    return {key: value for key, value in settings.items() if value is not None}


def _merge(key: str, inherited: Any, own: Any, flag: Callable[[str], str]) -> Any:
    if key == "args" and isinstance(own, dict) and isinstance(inherited, dict):
        removed = {flag(str(name)) for name, value in own.items() if value is None}
        inherited = {name: value for name, value in inherited.items() if flag(str(name)) not in removed}
    return _merge_levels(inherited, own, MERGED_LEVELS.get(key, 0))


def _merge_levels(inherited: Any, own: Any, levels: int) -> Any:
    if levels == 0 or not isinstance(own, dict):
        return own
    if not isinstance(inherited, dict):
        inherited = {}
    merged = inherited | {name: _merge_levels(inherited.get(name), value, levels - 1) for name, value in own.items()}
    # A key that is not text stays, to be reported: it is what YAML makes of {ts: 1,1}.
    return {name: value for name, value in merged.items() if value is not None or not isinstance(name, str)}


def nearest_unit(chain: list[str], services: Mapping[Any, Any], defaults: Mapping[str, Any]) -> Any:
    """Return the first `unit` of the chain over the defaults, without what the services beyond it add."""
    entries = [services[name] for name in chain if isinstance(services[name], dict)]
    units = [entry["unit"] for entry in entries if "unit" in entry]
    return _merge_levels(defaults.get("unit"), units[0] if units else {}, MERGED_LEVELS["unit"])
