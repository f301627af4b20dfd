"""A service as hostctl would run it, from the inventory alone."""

from dataclasses import fields, is_dataclass
from typing import Any

from hostctl.agent.protocol import Json
from hostctl.agent.redact import MASK
from hostctl.agent.state.install import helper_path
from hostctl.deploy.plan.manifest import has_secrets, manifest_of
from hostctl.deploy.units.render import Site, render_unit
from hostctl.engines import engine_of
from hostctl.inventory.model.build import DERIVED_KEYS
from hostctl.inventory.model.fleet import Fleet, Gpu, Service
from hostctl.inventory.model.values import Secret
from hostctl.transport.bundle import digest

_UNITS = {"memory": "MiB", "size": "MiB", "shm_size": "MiB", "start_timeout": "s", "drain_timeout": "s"}


def describe(fleet: Fleet, service: Service) -> Json:
    """A retired or hand-written service has no command and no unit."""
    manifest: Json = manifest_of(fleet, service) | {
        "secrets": f"{service.name}.ID" if has_secrets(fleet, service) else None
    }
    site, runs = Site(str(helper_path(digest()))), manifest["revision"] is not None
    return {
        "host": service.host,
        "name": service.name,
        "url": fleet.hosts[service.host].url(service),
        "settings": _plain(service),
        "command": manifest["settings"].get("argv"),
        "environment": manifest["settings"].get("env", {}) if runs else None,
        "unit": render_unit(engine_of(service).name, manifest, site) if runs else None,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Secret):
        return MASK
    if isinstance(value, Gpu):
        return value.name
    if is_dataclass(value):
        hidden = DERIVED_KEYS if isinstance(value, Service) else ("origins",)
        given = {each.name: getattr(value, each.name) for each in fields(value) if each.name not in hidden}
        given = {key: item for key, item in given.items() if item not in (None, (), {})}
        return {key: f"{item:.10g} {_UNITS[key]}" if key in _UNITS else _plain(item) for key, item in given.items()}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
