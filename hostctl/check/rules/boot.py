"""Which units would fight for a card or a port at the next boot."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from hostctl.agent.frozen import frozen
from hostctl.agent.messages.observation import ServiceState
from hostctl.agent.messages.service import ServiceRecord
from hostctl.check.rules.conflicts import fit_together, need_mib, share_a_port
from hostctl.check.rules.findings import ERROR, WARNING, Finding
from hostctl.inventory.model.fleet import ENABLED, Host, Service


@frozen
class BootUnit:
    """A unit that the next boot starts."""

    service: Service
    """For a unit that the inventory lacks, a stand-in with its GPUs, its port and its memory."""
    running: bool
    is_planned: bool
    """Whether the inventory enables it, so that the offline checks have judged it beside the others that are."""
    is_orphan: bool = False

    @property
    def waits_for_a_request(self) -> bool:
        """Such a unit must find its port free, but takes no memory at boot."""
        return self.is_planned and self.service.on_demand


def boot_units(host: Host, states: Mapping[str, ServiceState]) -> list[BootUnit]:
    """Return the host's enabled services, and those of its other services and orphans that would boot all the same."""
    units = []
    for name, state in states.items():
        service = host.services.get(name)
        if service and (service.enabled or _would_boot(state)):
            units.append(BootUnit(service, state.running, is_planned=service.enabled))
        elif state.record and _would_boot(state):
            orphan = _orphan_service(host, state.record, state.gpus)
            units.append(BootUnit(orphan, state.running, is_planned=False, is_orphan=True))
    return units


def boot_conflicts(host: Host, units: list[BootUnit]) -> Iterator[Finding]:
    """Yield the fights that involve an unplanned unit. Those among planned units are the offline checks' to find."""
    planned_first = sorted(units, key=lambda unit: not unit.is_planned)
    for one, other in combinations(planned_first, 2):
        if not other.is_planned and share_a_port(one.service, other.service):
            yield _fight(host, [one, other], f"port {one.service.port}", ERROR)
    for gpu in host.gpus.values():
        sharing = [unit for unit in planned_first if gpu in unit.service.gpus and not unit.waits_for_a_request]
        if len(sharing) < 2 or all(unit.is_planned for unit in sharing):
            continue
        if all(unit.running for unit in sharing):
            continue  # They are known to fit, since they run together now.
        fits = fit_together([unit.service for unit in sharing], gpu)
        if fits is None:
            yield _fight(host, sharing, f"{gpu.name}, unless they fit together, which is not known", WARNING)
        elif not fits:
            total = sum(need_mib(unit.service, gpu) or 0 for unit in sharing)
            yield _fight(host, sharing, f"{gpu.name}: they need {total:,} MiB of its {gpu.memory:,}", ERROR)


def _would_boot(state: ServiceState) -> bool:
    # The guard keeps a unit from starting once a change has recorded its service as disabled.
    if state.record and not state.record.enabled:
        return False
    return bool(state.boots)


def _orphan_service(host: Host, record: ServiceRecord, gpu_names: tuple[str, ...]) -> Service:
    needs = record.measured_mib or record.need_mib
    return Service(
        name=record.name,
        host=host.name,
        state=ENABLED,
        managed=False,
        gpus=tuple(host.gpus[name] for name in gpu_names if name in host.gpus),
        port=record.port,
        listen=record.listen,
        memory=max((mib for mib in needs.values() if mib), default=None),
    )


def _fight(host: Host, rivals: list[BootUnit], resource: str, severity: str) -> Finding:
    """Return a finding about the first of the rivals, whose fix is to disable the last."""
    first, *others = rivals
    other_units = " and ".join(f"{unit.service.name}.service" for unit in others)
    message = f"at the next boot it would fight {other_units} for {resource}"
    return Finding("boot-conflict", severity, host.name, first.service.name, message, _how_to_disable(host, others[-1]))


def _how_to_disable(host: Host, unit: BootUnit) -> str:
    name = unit.service.name
    if name in host.services:
        return f"run `hostctl deploy {host.name}`, which disables {name}"
    if unit.is_orphan:
        return f"run `hostctl retire {host.name}/{name}`"
    return f"run `systemctl disable {name}` on the host, or name it in the inventory with managed: false"
