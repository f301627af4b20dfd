"""A unit or a container that a hold keeps off a GPU. The hold's file stores these, so that they can come back."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace

from hostctl.agent.protocol import Json
from hostctl.agent.state.holds import Hold
from hostctl.agent.system.containers import Container
from hostctl.agent.system.processes import user_name


@dataclass(frozen=True)
class Item:
    name: str
    uid: int | None = None  # For a user's unit, or a rootless container.
    engine: str | None = None  # Set for a container, as are the next three.
    container_id: str | None = None
    restart: str | None = None
    run_by: str | None = None  # The unit that brings it back.
    follows: str | None = None  # It holds no GPU, but systemd stops it with this unit, or it would start this unit.
    memory_mib: dict[str, int] = field(default_factory=dict)  # By the name of each GPU that it uses.
    service: str | None = None
    wanted: str | None = None  # The service's state in the inventory when it was stopped.
    managed: bool = False  # Its own guard obeys the hold.
    running: bool = True  # One that was not is only kept from starting.
    lasting: bool = True  # False if stopping it destroys it: a transient unit, or a container run with --rm.

    @property
    def key(self) -> str:
        return f"{self.container_id or self.name}:{self.uid}"

    @property
    def container(self) -> Container | None:
        return Container(self.engine, self.container_id, self.uid) if self.engine and self.container_id else None

    @property
    def label(self) -> str:
        name = f"{self.engine} container {self.name}" if self.engine else self.name
        return name if self.uid is None else f"{name} of {user_name(self.uid)}"

    def to_json(self) -> Json:
        return {**asdict(self), "key": self.key, "label": self.label}

    @classmethod
    def from_json(cls, data: Json) -> "Item":
        return cls(**{each.name: data[each.name] for each in fields(cls) if each.name in data})


def items_of(hold: Hold) -> list[Item]:
    return [Item.from_json(data) for data in hold.items]


def with_items(hold: Hold, items: Iterable[Item]) -> Hold:
    """The hold, keeping these too. What it has already stopped is remembered as it was then."""
    kept = {item.key: item for item in items_of(hold)}
    for item in items:
        if item.key not in kept or (item.running and not kept[item.key].running):
            kept[item.key] = item
    return replace(hold, items=tuple(item.to_json() for item in kept.values()))
