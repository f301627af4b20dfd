"""What must stop for a GPU to be free. It is pure: what systemd and the container engines say is passed in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hostctl.agent.gpus.assignments import Assignment
from hostctl.agent.gpus.occupancy import GpuProcess, HostGpu
from hostctl.agent.messages.holds import Workload
from hostctl.agent.system.containers import ContainerDetails, ContainerRef
from hostctl.agent.system.owners import is_hosting_unit
from hostctl.agent.system.processes import user_name
from hostctl.agent.system.systemd import Unit, is_running

# systemd stops the units that these properties list together with the unit that has them.
_DEPENDANTS = ("RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf")
UNIT_PROPERTIES = ("LoadState", "ActiveState", "Job", "Transient", "TriggeredBy", *_DEPENDANTS)


@dataclass
class StopPlan:
    """Each process on the GPUs to be freed is part of a workload, or loose, or part of the desktop."""

    workloads: dict[str, Workload] = field(default_factory=dict)
    """All that the hold will keep off, by key."""
    loose: dict[str, list[GpuProcess]] = field(default_factory=dict)
    """By GPU. There is no unit or container to stop for these, so only a signal ends them."""
    desktop: dict[str, list[GpuProcess]] = field(default_factory=dict)
    """By GPU. These are left alone."""

    @property
    def stops(self) -> list[Workload]:
        return [workload for workload in self.workloads.values() if workload.running]

    @property
    def all_loose(self) -> list[GpuProcess]:
        return [process for processes in self.loose.values() for process in processes]

    @property
    def all_desktop(self) -> list[GpuProcess]:
        return [process for processes in self.desktop.values() for process in processes]

    def in_the_way(self, gpu: HostGpu) -> list[GpuProcess]:
        """Return the GPU's loose processes, if it cannot be free while they live."""
        loose = self.loose[gpu.name]
        if any(process.holder.memory_mib is None for process in loose):
            return loose
        staying_mib = sum(process.holder.memory_mib or 0 for process in loose + self.desktop[gpu.name])
        if staying_mib > gpu.spec.idle_mib:
            return loose
        return []


class StopPlanner:
    """Makes one plan. `read_unit` takes a unit's name and its user's id, and returns its UNIT_PROPERTIES."""

    def __init__(
        self,
        services: Mapping[str, Assignment],
        read_unit: Callable[[str, int | None], Unit],
        inspect_container: Callable[[ContainerRef], ContainerDetails | None],
    ) -> None:
        self._services = services
        self._read_unit = read_unit
        self._inspect_container = inspect_container
        self._plan = StopPlan()

    def plan(self, targets: Sequence[HostGpu], all_gpus: Sequence[HostGpu]) -> StopPlan:
        for gpu in targets:
            self._add_assigned_services(gpu)
        for gpu in targets:
            self._add_processes(gpu, all_gpus)
        for gpu in all_gpus:
            if gpu not in targets:
                self._note_other_gpu(gpu)
        for workload in self._plan.stops:
            self._add_followers(workload)
        return self._plan

    def _add_assigned_services(self, gpu: HostGpu) -> None:
        """Add them even if they hold no memory, since a server that has unloaded its model would load it again."""
        for unit, service in self._services.items():
            if gpu.name in service.gpus and self._read_unit(unit, None)["LoadState"] != "not-found":
                self._add(self._unit_workload(unit, None), dict.fromkeys(service.gpus, 0))

    def _add_processes(self, gpu: HostGpu, all_gpus: Sequence[HostGpu]) -> None:
        desktop_owners = [process.owner for each in all_gpus for process in each.processes if process.is_display_server]
        loose = []
        desktop = []
        for process in gpu.processes:
            if process.desktop:
                desktop.append(process)
                continue
            # A unit that runs a display server is never stopped, whatever else it runs.
            workloads = [] if process.owner in desktop_owners else self._owning_workloads(process)
            if not workloads:
                loose.append(process)
            for workload in workloads:
                self._add_process_memory(workload, gpu, process)
        self._plan.loose[gpu.name] = loose
        self._plan.desktop[gpu.name] = desktop

    def _note_other_gpu(self, gpu: HostGpu) -> None:
        """Note which of the plan's workloads use this GPU too, so that they come back only once neither is held."""
        for process in gpu.processes:
            for workload in self._owning_workloads(process):
                if workload.key in self._plan.workloads:
                    self._add_process_memory(workload, gpu, process)

    def _add_followers(self, workload: Workload) -> None:
        """Add the sockets that would start a unit again, and the services that systemd stops together with it."""
        if workload.is_container:
            return
        unit = self._read_unit(workload.name, workload.uid)
        names = [name for name in unit.get("TriggeredBy", "").split() if name.endswith(".socket")]
        for dependants in _DEPENDANTS:
            names += unit.get(dependants, "").split()
        for name in names:
            if not name.endswith((".service", ".socket")) or is_hosting_unit(name):
                continue
            follower = replace(self._unit_workload(name, workload.uid), follows=workload.name)
            if follower.running and follower.key not in self._plan.workloads:
                self._add(follower, dict.fromkeys(workload.memory_mib, 0))
                self._add_followers(self._plan.workloads[follower.key])

    def _owning_workloads(self, process: GpuProcess) -> list[Workload]:
        """Return the process's unit and its container, if they run. What a stopped one has left behind is loose."""
        owner = process.owner
        workloads = []
        run_by = None
        if owner.unit:
            unit = self._unit_workload(owner.unit, owner.uid)
            if unit.running:
                workloads.append(unit)
                run_by = unit.name
        if owner.container:
            details = self._inspect_container(owner.container)
            if details and details.running:
                workloads.append(_container_workload(owner.container, details, run_by))
        return workloads

    def _unit_workload(self, name: str, uid: int | None) -> Workload:
        unit = self._read_unit(name, uid)
        workload = Workload(
            name=name,
            label=_label(name, uid),
            uid=uid,
            running=is_running(unit),
            lasting=unit.get("Transient") != "yes",
        )
        if uid is None and name in self._services:
            service = self._services[name]
            return replace(workload, service=service.name, wanted=service.wanted, managed=service.record.is_own)
        return workload

    def _add_process_memory(self, workload: Workload, gpu: HostGpu, process: GpuProcess) -> None:
        memory_mib = process.holder.memory_mib or 0
        if workload.run_by:
            memory_mib = 0  # It is counted for the container's unit.
        self._add(workload, {gpu.name: memory_mib})

    def _add(self, workload: Workload, memory_mib: Mapping[str, int]) -> None:
        """Put the workload in the plan, and add this memory to what it is known to hold."""
        total = dict(self._plan.workloads.get(workload.key, workload).memory_mib)
        for gpu, mib in memory_mib.items():
            total[gpu] = total.get(gpu, 0) + mib
        self._plan.workloads[workload.key] = replace(workload, memory_mib=total)


def _container_workload(container: ContainerRef, details: ContainerDetails, run_by: str | None) -> Workload:
    return Workload(
        name=details.name,
        label=_label(f"{container.engine} container {details.name}", container.uid),
        uid=container.uid,
        engine=container.engine,
        container_id=container.id,
        restart=details.restart,
        run_by=run_by,
        lasting=run_by is not None or not details.auto_remove,
    )


def _label(name: str, uid: int | None) -> str:
    if uid is None:
        return name
    return f"{name} of {user_name(uid)}"
