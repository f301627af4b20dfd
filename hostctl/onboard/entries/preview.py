"""A draft as the inventory would read it, before anything is written."""

from dataclasses import replace
from typing import Any

from hostctl import engines
from hostctl.engines.ports import with_picked_ports
from hostctl.engines.rules import fleet_problems
from hostctl.inventory.editing.yaml_text import VaultReference
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import DISABLED, Fleet, Host
from hostctl.inventory.model.host_settings import Connection, Gateway
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.model.values import Secret
from hostctl.onboard.entries.draft import Draft
from hostctl.onboard.entries.tables import Tables
from hostctl.onboard.parsers.unknown import plain


def preview_fleet(draft: Draft, host: Host | None) -> Fleet:
    """Return a fleet of this host with the draft as its only service. Raises InvalidInventory."""
    host = host or Host(name="host", connection=Connection(address="localhost"))
    tables = Tables()
    tables.add(draft, state=DISABLED)
    cards = {name: {"vendor": gpu.vendor, "uuid": name} for name, gpu in host.gpus.items()}
    builder = HostBuilder(host.name, _as_read(tables.by_variable()) | {"hostctl_gpus": cards}, {}, engines.NAMES)
    services = {
        name: replace(service, gpus=tuple(host.gpus[gpu.name] for gpu in service.gpus))
        for name, service in builder.build(host.connection).services.items()
    }
    gateway = Gateway() if "start" in draft.service else host.gateway
    fleet = Fleet(hosts={host.name: with_picked_ports(replace(host, services=services, gateway=gateway))})
    if problems := builder.problems + fleet_problems(fleet):
        raise InvalidInventory(problems)
    return fleet


def draft_problems(draft: Draft, host: Host | None) -> list[str]:
    """Return whatever would make the inventory refuse the draft."""
    try:
        preview_fleet(draft, host)
    except InvalidInventory as invalid:
        return [f"{problem.subject}: {problem.message}" for problem in invalid.problems]
    return []


def _as_read(value: Any) -> Any:
    """Return a value of the draft as it would come back from the file that it is written to."""
    if isinstance(value, dict):
        return {key: _as_read(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_read(item) for item in value]
    if isinstance(value, VaultReference):
        return Secret()
    return plain(value) if isinstance(value, str) else value
