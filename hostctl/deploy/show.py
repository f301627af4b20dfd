"""A service as hostctl would run it, from the inventory alone."""

from dataclasses import Field, replace
from typing import Any

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.service import Ownership, ServiceRecord
from hostctl.deploy.plan.manifest import build_manifest, has_secrets
from hostctl.deploy.plan.spelling import SIZE_UNITS, Spelling
from hostctl.deploy.units.render import UnitRenderer
from hostctl.deploy.units.templates import Templates
from hostctl.engines.names import service_url
from hostctl.inventory.model.fleet import DERIVED_KEYS, Fleet, Gpu, Service

_UNITS = SIZE_UNITS | dict.fromkeys(("start_timeout", "drain_timeout", "idle_timeout"), "s")
# No host is asked, so these stand for what it would say.
_USUAL_PYTHON = "/usr/bin/python3"
_USUAL_GROUPS = ("render", "video")


@frozen(kw_only=True)
class ShownService:
    """Its fields are those of `show --json`. A retired or hand-written service has none of the last three."""

    host: str
    name: str
    url: str | None
    settings: dict[str, Any]
    command: list[str] | None = None
    environment: dict[str, str] | None = None
    unit: str | None = None


def show_service(fleet: Fleet, service: Service) -> ShownService:
    """Return the service's settings with its secrets masked, and the command and unit that they give."""
    host = fleet.hosts[service.host]
    shown = ShownService(host=host.name, name=service.name, url=service_url(host, service), settings=_settings(service))
    manifest = build_manifest(fleet, service)
    if manifest.launch is None:
        return shown
    unit = _render_unit(fleet, service, Templates(host.templates))
    return replace(shown, command=manifest.launch.argv, environment=manifest.launch.env, unit=unit)


def lines_from_templates(fleet: Fleet, service: Service) -> list[str]:
    """Return the lines that its unit has only because of the user's templates."""
    if build_manifest(fleet, service).launch is None:
        return []
    built_in = _render_unit(fleet, service, Templates(None)).splitlines()
    own = _render_unit(fleet, service, Templates(fleet.hosts[service.host].templates)).splitlines()
    return [line for line in own if line not in built_in and not line.startswith("#")]


def _render_unit(fleet: Fleet, service: Service, templates: Templates) -> str:
    secrets = f"{service.name}.ID" if has_secrets(fleet, service) else None
    record = ServiceRecord(**vars(build_manifest(fleet, service)), ownership=Ownership.MANAGED, secrets=secrets)
    return UnitRenderer(templates, _USUAL_PYTHON, _USUAL_GROUPS).with_unit_text(service, record).unit_text


def _settings(service: Service) -> dict[str, Any]:
    return Spelling(leaves_out=_is_left_out, units=_UNITS, by_name=Gpu).settings(service)


def _is_left_out(entry: Any, field: Field[Any]) -> bool:
    return field.name in _hidden_keys(entry) or getattr(entry, field.name) in (None, (), {})


def _hidden_keys(entry: Any) -> tuple[str, ...]:
    if not isinstance(entry, Service):
        return ("origins",)
    return DERIVED_KEYS if entry.on_demand else (*DERIVED_KEYS, "idle_timeout")
