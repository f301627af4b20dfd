"""What comes back when a hold ends. It is pure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from hostctl.agent.gpus.assignments import Assignment
from hostctl.agent.gpus.occupancy import HostGpu
from hostctl.agent.messages.holds import Hold, Workload
from hostctl.agent.messages.service import State


@dataclass
class StartPlan:
    """Each workload that the ending holds stopped is in one of these lists."""

    start: list[Workload] = field(default_factory=list)
    still_held: list[tuple[Workload, Hold]] = field(default_factory=list)
    """It also needs a GPU that stays held, and passes to that hold."""
    leave: list[tuple[Workload, str]] = field(default_factory=list)
    """It stays stopped, for this reason."""


def plan_starts(
    ending: Iterable[Hold], staying: Mapping[str, Hold], services: Mapping[str, Assignment], *, start: bool
) -> StartPlan:
    """Decide for each workload. `staying` has the holds that do not end, by the name that each GPU has now."""
    plan = StartPlan()
    for workload in _stopped_workloads(ending):
        service = services.get(workload.name) if workload.service else None
        other_holds = [staying[gpu] for gpu in workload.memory_mib if gpu in staying]
        if not workload.lasting:
            plan.leave.append((workload, "it ceased to exist when it stopped: run it again yourself"))
        elif workload.managed and service is None:
            plan.leave.append((workload, "it has been removed since"))
        elif service and service.wanted not in (workload.wanted, State.ENABLED):
            plan.leave.append((workload, f"it has been {service.wanted} since"))
        elif service and service.record.wakes_on_request:
            plan.leave.append((workload, "it is on demand, so its next request starts it"))
        elif not start:
            plan.leave.append((workload, "--no-start"))
        elif other_holds:
            plan.still_held.append((workload, other_holds[0]))
        else:
            plan.start.append(workload)
    return plan


def why_no_room(gpu: HostGpu, starting: Iterable[Workload]) -> str | None:
    """Say why these cannot have the memory on this GPU that they had before, or return None if they can."""
    need_mib = sum(workload.memory_mib.get(gpu.name, 0) for workload in starting)
    if gpu.card is None or gpu.card.available_mib is None or need_mib <= gpu.card.available_mib:
        return None
    holders = "; ".join(process.describe() for process in gpu.processes) or "memory that no process accounts for"
    return f"what was stopped needs {need_mib} MiB, and {gpu.name} has {gpu.card.available_mib} left beside {holders}"


def _stopped_workloads(holds: Iterable[Hold]) -> list[Workload]:
    """Return each one once, although one that spans two GPUs is in both holds."""
    by_key: dict[str, Workload] = {}
    for hold in holds:
        for workload in hold.workloads:
            if workload.running:
                by_key.setdefault(workload.key, workload)
    return list(by_key.values())
