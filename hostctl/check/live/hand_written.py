"""The hand-written units that the next boot would start, and that the inventory does not name."""

from dataclasses import replace

from hostctl.agent.messages.live_checks import Inspection
from hostctl.check.rules.boot import BootUnit
from hostctl.check.rules.conflicts import need_mib
from hostctl.inventory.model import values
from hostctl.inventory.model.fleet import ENABLED, Host, Service
from hostctl.onboard.discovery import HandWrittenUnit, HostFiles, read_units
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.from_command import as_service
from hostctl.onboard.parsers.imported import ImportContext


def hand_written_boot_units(host: Host, inspection: Inspection) -> list[BootUnit]:
    """Return those that run an engine or hold a declared GPU.

    It calls the host again for any script or Compose file that a unit names, and so may raise HostctlError.
    """
    discovery = inspection.discovery
    unnamed = tuple(unit for unit in discovery.units if unit.boots and unit.name not in inspection.services)
    units = HostFiles(host).read_with(lambda context: read_units(replace(discovery, units=unnamed), context))
    gpu_names = {card.pci: card.name for card in discovery.cards if card.name}
    boot_units = []
    for unit in units:
        held_mib = {gpu_names[pci]: mib for pci, mib in (unit.held_mib or {}).items() if pci in gpu_names}
        if unit.engine or held_mib:
            boot_units.append(BootUnit(_stand_in(host, unit, held_mib), unit.facts.running, is_planned=False))
    return boot_units


def _stand_in(host: Host, unit: HandWrittenUnit, held_mib: dict[str, int]) -> Service:
    """Return a service with the unit's GPUs, port and memory. What it holds now counts for more than its text."""
    service = Service(
        name=unit.name,
        host=host.name,
        state=ENABLED,
        managed=False,
        gpus=tuple(host.gpus[name] for name in held_mib),
        memory=max(held_mib.values(), default=None),
    )
    if unit.engine is None:
        return service
    entry = draft_entry(unit.engine, unit.name, ImportContext(), HostCards(host.gpus, held_mib or None)).service
    gpus = tuple(host.gpus[name] for name in entry.get("gpus", ()))
    port = str(entry.get("port"))
    return replace(
        service,
        gpus=gpus,
        port=int(port) if port.isdecimal() else None,
        listen=_parse_address(str(entry.get("listen", service.listen))),
        memory=service.memory or _largest_need(replace(as_service(unit.engine), gpus=gpus)),
    )


def _largest_need(service: Service) -> int | None:
    needs = [need_mib(service, gpu) for gpu in service.gpus]
    return max((need for need in needs if need), default=None)


def _parse_address(text: str) -> str:
    try:
        return values.address(text)
    except ValueError:
        return "0.0.0.0"  # It is a name, or a variable that is not set, and so could be any address.
