"""What must stop for a GPU to be free. Pure: what systemd and the container engines say is passed in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from hostctl.agent.gpus.assignments import Assignment
from hostctl.agent.gpus.occupancy import Gpu, Tenant
from hostctl.agent.holding.workloads import Item
from hostctl.agent.system.containers import Container, Details
from hostctl.agent.system.owners import is_hosting_unit
from hostctl.agent.system.systemd import Unit, is_running

_DEPENDANTS = ("RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf")
UNIT_PROPERTIES = ("LoadState", "ActiveState", "Job", "Transient", "TriggeredBy", *_DEPENDANTS)


@dataclass
class Plan:
    items: dict[str, Item] = field(default_factory=dict)
    loose: list[tuple[Gpu, Tenant]] = field(default_factory=list)
    desktop: list[tuple[Gpu, Tenant]] = field(default_factory=list)

    @property
    def stops(self) -> list[Item]:
        return [item for item in self.items.values() if item.running]

    def in_the_way(self, gpu: Gpu) -> list[Tenant]:
        """The loose processes, if the GPU cannot be free while they live."""
        loose = [tenant for where, tenant in self.loose if where is gpu]
        staying = [tenant.holder.memory_mib for where, tenant in self.loose + self.desktop if where is gpu]
        unknown = any(tenant.holder.memory_mib is None for tenant in loose)
        return loose if unknown or sum(filter(None, staying)) > gpu.idle_mib else []


@dataclass
class Planner:
    services: dict[str, Assignment]
    unit: Callable[[str, int | None], Unit]
    inspect: Callable[[Container], Details | None]
    plan: Plan = field(default_factory=Plan)

    def free(self, targets: list[Gpu], everything: list[Gpu]) -> Plan:
        for gpu in targets:
            for name, service in self.services.items():
                if gpu.name in service.gpus and self.unit(name, None)["LoadState"] != "not-found":
                    self._add(self._unit_item(name, None), dict.fromkeys(service.gpus, 0))
        # A unit that runs a display server is the desktop, whatever else it runs.
        drawing = [tenant.owner for gpu in everything for tenant in gpu.tenants if tenant.is_display_server]
        for gpu in targets:
            for tenant in gpu.tenants:
                if tenant.desktop:
                    self.plan.desktop.append((gpu, tenant))
                elif tenant.owner in drawing or not (owners := list(self._owners(tenant))):
                    self.plan.loose.append((gpu, tenant))
                else:
                    for item in owners:
                        self._add(item, {gpu.name: 0 if item.run_by else tenant.holder.memory_mib or 0})
        self._note_other_gpus([gpu for gpu in everything if gpu not in targets])
        for item in self.plan.stops:
            self._add_followers(item)
        return self.plan

    def _owners(self, tenant: Tenant) -> Iterator[Item]:
        """A unit that has stopped owns nothing: what it left behind is loose."""
        owner = tenant.owner
        unit = self._unit_item(owner.unit, owner.uid) if owner.unit else None
        if unit and unit.running:
            yield unit
        if owner.container and (details := self.inspect(owner.container)) and details.running:
            run_by = unit.name if unit and unit.running else None
            yield Item(
                details.name,
                owner.container.uid,
                engine=owner.container.engine,
                container_id=owner.container.id,
                restart=details.restart,
                run_by=run_by,
                lasting=bool(run_by) or not details.auto_remove,
            )

    def _unit_item(self, name: str, uid: int | None) -> Item:
        unit = self.unit(name, uid)
        item = Item(name, uid, running=is_running(unit), lasting=unit.get("Transient") != "yes")
        if uid is None and (service := self.services.get(name)):
            return replace(item, service=service.name, wanted=service.wanted, managed=service.guarded)
        return item

    def _add(self, item: Item, memory_mib: dict[str, int]) -> None:
        before = self.plan.items.get(item.key, item).memory_mib
        total = {gpu: before.get(gpu, 0) + memory_mib.get(gpu, 0) for gpu in before | memory_mib}
        self.plan.items[item.key] = replace(item, memory_mib=total)

    def _note_other_gpus(self, others: list[Gpu]) -> None:
        """So that what spans two GPUs comes back only once neither is held."""
        for gpu in others:
            for tenant in gpu.tenants:
                for item in self._owners(tenant):
                    if item.key in self.plan.items:
                        self._add(item, {gpu.name: 0 if item.run_by else tenant.holder.memory_mib or 0})

    def _add_followers(self, item: Item) -> None:
        if item.container:
            return
        unit = self.unit(item.name, item.uid)
        sockets = [name for name in unit.get("TriggeredBy", "").split() if name.endswith(".socket")]
        for name in [*sockets, *(name for key in _DEPENDANTS for name in unit.get(key, "").split())]:
            follower = replace(self._unit_item(name, item.uid), follows=item.name)
            wanted = follower.running and name.endswith((".service", ".socket")) and not is_hosting_unit(name)
            if wanted and follower.key not in self.plan.items:
                self._add(follower, dict.fromkeys(item.memory_mib, 0))
                self._add_followers(self.plan.items[follower.key])
