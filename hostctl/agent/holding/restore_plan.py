"""What comes back when a hold ends. Pure."""

from dataclasses import dataclass, field

from hostctl.agent.gpus.assignments import Assignment
from hostctl.agent.gpus.occupancy import Gpu
from hostctl.agent.holding.workloads import Item, items_of
from hostctl.agent.state.holds import Hold


@dataclass
class Comeback:
    start: list[Item] = field(default_factory=list)
    wait: list[tuple[Item, Hold]] = field(default_factory=list)  # It also needs a GPU that stays held.
    stay: list[tuple[Item, str]] = field(default_factory=list)  # With the reason.


def plan_comeback(
    ending: list[Hold], staying: dict[str, Hold], services: dict[str, Assignment], start: bool
) -> Comeback:
    """`staying` is by the name of each GPU that is still held afterwards."""
    items: dict[str, Item] = {}
    for item in (item for hold in ending for item in items_of(hold) if item.running):
        items.setdefault(item.key, item)
    comeback = Comeback()
    for item in items.values():
        other = next((staying[gpu] for gpu in item.memory_mib if gpu in staying), None)
        service = services.get(item.name) if item.service else None
        if not item.lasting:
            comeback.stay.append((item, "it ceased to exist when it stopped: run it again yourself"))
        elif service and service.wanted not in (item.wanted, "enabled"):
            comeback.stay.append((item, f"it has been {service.wanted} since"))
        elif not start:
            comeback.stay.append((item, "--no-start"))
        elif other:
            comeback.wait.append((item, other))
        else:
            comeback.start.append(item)
    return comeback


def lack_of_room(gpu: Gpu, starting: list[Item]) -> str | None:
    """Why these cannot have on this GPU what they had when they were stopped."""
    need = sum(item.memory_mib.get(gpu.name, 0) for item in starting)
    if gpu.card is None or gpu.card.available_mib is None or need <= gpu.card.available_mib:
        return None
    holders = "; ".join(tenant.describe() for tenant in gpu.tenants) or "memory that no process accounts for"
    return f"what was stopped needs {need} MiB, and {gpu.name} has {gpu.card.available_mib} left beside {holders}"
