"""A service's entry as the inventory would spell it. Its host keeps that, so that the settings can be brought back."""

import math
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from typing import Any

from hostctl.inventory.model.fleet import Entry, Service

_SIZES = ("memory", "size", "shm_size")
_SECRETS = ("api_key", "secret_env")
_NOT_SETTINGS = ("origins", "host", "evidence", "extends", "port_is_picked", "nearest_unit")


def resolved_entry(service: Service) -> dict[str, Any]:
    """Return the entries of the service, its runtime and its model, under the keys `service`, `runtime` and `model`.

    Each is valid in an inventory, where the service's entry gives the names of the others. What it inherits is
    written out. Defaults and secrets are left out. A draft model is under `draft`.
    """
    if service.port_is_picked:
        service = replace(service, port=None)
    entries = {"service": service, "runtime": service.runtime, "model": service.model, "draft": service.draft}
    return {part: entry_settings(entry) for part, entry in entries.items() if entry is not None}


def entry_settings(entry: Any) -> dict[str, Any]:
    """Return one service, runtime or model as the inventory would spell it, without defaults and secrets."""
    settings = {}
    for field in fields(entry):
        value = getattr(entry, field.name)
        is_table_key = field.name == "name" and isinstance(entry, Entry)
        if is_table_key or field.name in _NOT_SETTINGS or field.name in _SECRETS or value == _default(field):
            continue
        settings[field.name] = f"{value} MiB" if field.name in _SIZES else _plain(value)
    return settings


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _plain(value: Any) -> Any:
    if isinstance(value, Entry):
        return value.name
    if is_dataclass(value):
        return entry_settings(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value == math.inf:
        return "never"
    return value
