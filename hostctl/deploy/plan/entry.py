"""A service's entry as the inventory would spell it. Its host keeps that, so that the settings can be brought back."""

from dataclasses import MISSING, Field, replace
from typing import Any

from hostctl.deploy.plan.spelling import SIZE_UNITS, Spelling
from hostctl.inventory.model.fleet import Entry, Service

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
    return Spelling(leaves_out=_is_left_out, units=SIZE_UNITS, by_name=Entry).settings(entry)


def _is_left_out(entry: Any, field: Field[Any]) -> bool:
    is_table_key = field.name == "name" and isinstance(entry, Entry)
    if is_table_key or field.name in _NOT_SETTINGS or field.name in _SECRETS:
        return True
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return bool(getattr(entry, field.name) == default)
