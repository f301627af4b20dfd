"""Which units would fight for a card or a port at the next boot."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from hostctl.agent.protocol import Json
from hostctl.check.rules.conflicts import fit_together, need_mib, share_a_port
from hostctl.check.rules.findings import ERROR, WARNING, Finding
from hostctl.inventory.model.fleet import ENABLED, Host, Service


@dataclass(frozen=True)
class Starter:
    """A unit that the next boot starts. One that the inventory lacks is described by a stand-in service."""

    service: Service
    running: bool
    is_planned: bool
    """Whether the inventory enables it, so that the offline checks have judged it beside the others that are."""
    is_orphan: bool = False


def starters_among(host: Host, seen: Json) -> Iterator[Starter]:
    for name, unit in seen["services"].items():
        service, record = host.services.get(name), unit["record"] or {}
        # The guard keeps a unit from starting on what the last change gave to another.
        boots = unit["boots"] and record.get("state", ENABLED) == ENABLED
        if service and (service.enabled or boots):
            yield Starter(service, unit["running"], service.enabled)
        elif boots:
            gpus = tuple(host.gpus[gpu] for gpu in unit["gpus"] if gpu in host.gpus)
            need = max(filter(None, (record.get("memory_mib") or record["need_mib"]).values()), default=None)
            place = {"port": record["port"], "listen": record["listen"], "memory": need}
            orphan = Service(name=name, host=host.name, state=ENABLED, managed=False, gpus=gpus, **place)
            yield Starter(orphan, unit["running"], is_planned=False, is_orphan=True)


def boot_conflicts(host: Host, starters: list[Starter]) -> Iterator[Finding]:
    starters = sorted(starters, key=lambda starter: not starter.is_planned)
    for one, other in combinations(starters, 2):
        if not other.is_planned and share_a_port(one.service, other.service):
            yield _finding(host, [one, other], f"for port {one.service.port}", ERROR)
    for gpu in host.gpus.values():
        sharing = [starter for starter in starters if gpu in starter.service.gpus]
        if len(sharing) < 2 or sharing[-1].is_planned or all(starter.running for starter in sharing):
            continue
        if (fits := fit_together([starter.service for starter in sharing], gpu)) is None:
            unsure = _finding(host, sharing, f"for {gpu.name}", WARNING)
            yield replace(unsure, message=f"{unsure.message}, unless they fit together, which is not known")
        elif not fits:
            total = sum(need_mib(starter.service, gpu) or 0 for starter in sharing)
            yield _finding(host, sharing, f"for {gpu.name}: they need {total:,} MiB of its {gpu.memory:,}", ERROR)


def _finding(host: Host, rivals: list[Starter], prize: str, severity: str) -> Finding:
    first, *others = (starter.service.name for starter in rivals)
    unplanned = rivals[-1].service.name
    message = f"at the next boot it would fight {' and '.join(f'{name}.service' for name in others)} {prize}"
    if unplanned in host.services:
        fix = f"run `hostctl deploy {host.name}`, which disables {unplanned}"
    elif rivals[-1].is_orphan:
        fix = f"add `{unplanned}: {{state: retired}}` to the inventory, and run `hostctl deploy {host.name}`"
    else:
        fix = f"run `systemctl disable {unplanned}` on the host, or name it in the inventory with managed: false"
    return Finding("boot-conflict", severity, host.name, first, message, fix)
