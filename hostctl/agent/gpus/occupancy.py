"""The host's cards beside the inventory's GPUs, each with its holders traced and its hold."""

from dataclasses import dataclass

from hostctl.agent.errors import Unknown
from hostctl.agent.gpus.drivers import Card, Holder, Reading, find_card, read_cards, why_missing
from hostctl.agent.protocol import Json
from hostctl.agent.state.holds import Hold, find_hold, read_holds
from hostctl.agent.system.owners import Owner, owner_of

FREE, BUSY, UNKNOWN = "free", "busy", "unknown"
_DEFAULT_IDLE_MIB = 512
_DISPLAY_SERVERS = frozenset(
    {"X", "Xorg", "Xwayland", "Xvnc", "gnome-shell", "mutter", "kwin_x11", "kwin_wayland", "plasmashell", "cinnamon"}
    | {"xfwm4", "sway", "Hyprland", "weston", "labwc", "wayfire", "niri", "cosmic-comp", "gamescope"}
)


@dataclass(frozen=True)
class Tenant:
    holder: Holder
    owner: Owner
    desktop: bool = False

    @property
    def is_display_server(self) -> bool:
        return self.holder.name in _DISPLAY_SERVERS

    def describe(self) -> str:
        return f"{self.holder.describe()}, {'the desktop' if self.desktop else self.owner.describe()}"


@dataclass(frozen=True)
class Gpu:
    spec: Json  # As the inventory describes it. An undeclared card is named by its PCI address.
    declared: bool = True
    card: Card | None = None
    problem: str | None = None
    tenants: tuple[Tenant, ...] = ()
    hold: Hold | None = None

    @property
    def name(self) -> str:
        return str(self.spec["name"])

    @property
    def pci(self) -> str | None:
        return self.card.pci if self.card else self.spec.get("pci")

    @property
    def idle_mib(self) -> int:
        return int(self.spec["idle_mib"])

    def state(self, assigned: tuple[bool | None, ...] = ()) -> str:
        """`assigned` says of each service assigned to it whether it runs, or None if that is unknown."""
        if self.card is None or self.problem:
            return UNKNOWN
        occupied = self.card.occupied_mib
        if any(assigned) or (occupied is not None and occupied > self.idle_mib):
            return BUSY
        return UNKNOWN if occupied is None or None in assigned else FREE


@dataclass(frozen=True)
class Survey:
    gpus: tuple[Gpu, ...]
    problems: tuple[str, ...] = ()  # Those that belong to no one GPU.

    def named(self, names: list[str]) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.name in names or gpu.pci in names]

    def usable(self) -> list[Gpu]:
        """What a host's name alone stands for: the declared GPUs, or every card where none is declared."""
        return [gpu for gpu in self.gpus if gpu.declared] or list(self.gpus)


def survey(declared: list[Json]) -> Survey:
    reading = read_cards({spec["vendor"] for spec in declared}, discover=True)
    try:
        holds, unreadable = read_holds(), None
    except Unknown as error:
        holds, unreadable = {}, str(error)
    gpus = []
    for spec, card in pair_up(declared, reading):
        problem = (card.problem if card else why_missing(spec, reading)) or unreadable
        tenants = tuple(tenant(each, owner_of(each.pid), spec["idle_mib"]) for each in (card.holders if card else ()))
        hold = find_hold(holds, spec["name"], card.pci if card else spec.get("pci"))
        gpus.append(Gpu(spec, spec in declared, card, problem, tenants, hold))
    said = {gpu.problem for gpu in gpus}
    return Survey(tuple(gpus), tuple(problem for problem in reading.problems.values() if problem not in said))


def pair_up(declared: list[Json], reading: Reading) -> list[tuple[Json, Card | None]]:
    """Each declared GPU with its card, and then each card that is left."""
    pairs = [(spec, find_card(spec, reading.cards)) for spec in declared]
    taken = {(card.pci, card.uuid) for _, card in pairs if card}
    return pairs + [(_spec_of(card), card) for card in reading.cards if (card.pci, card.uuid) not in taken]


def tenant(holder: Holder, owner: Owner, idle_mib: int) -> Tenant:
    """Part of the desktop is a display server, or what only draws and runs in a desktop or is small and no service."""
    small = (holder.memory_mib or 0) <= idle_mib and owner.kind in ("loose", "user-unit")
    return Tenant(holder, owner, holder.name in _DISPLAY_SERVERS or (not holder.compute and (owner.graphical or small)))


def _spec_of(card: Card) -> Json:
    identity = {"name": card.pci or card.uuid or card.vendor, "vendor": card.vendor, "pci": card.pci, "uuid": card.uuid}
    return {**identity, "unified": card.unified, "memory_mib": card.total_mib, "idle_mib": _DEFAULT_IDLE_MIB}
