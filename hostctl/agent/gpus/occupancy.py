"""Who is on each of a host's GPUs: its cards paired with the inventory's entries, with their processes and holds."""

from collections.abc import Sequence

from hostctl.agent.errors import Unknown
from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.drivers import Reading, find_card, read_cards, why_missing
from hostctl.agent.messages.cards import Card, GpuState, Holder
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.service import GpuSpec
from hostctl.agent.state.holds import find_hold, read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.system.owners import Owner, owner_of

_DISPLAY_SERVERS = frozenset(
    {"X", "Xorg", "Xwayland", "Xvnc", "gnome-shell", "mutter", "kwin_x11", "kwin_wayland", "plasmashell", "cinnamon"}
    | {"xfwm4", "sway", "Hyprland", "weston", "labwc", "wayfire", "niri", "cosmic-comp", "gamescope"}
)


@frozen
class GpuProcess:
    """A holder, with the unit or container that it belongs to."""

    holder: Holder
    owner: Owner
    desktop: bool = False

    @property
    def is_display_server(self) -> bool:
        return self.holder.name in _DISPLAY_SERVERS

    def describe(self) -> str:
        owner = "the desktop" if self.desktop else self.owner.describe()
        return f"{self.holder.describe()}, {owner}"


@frozen
class HostGpu:
    """A GPU that the inventory declares, or a card that it does not."""

    spec: GpuSpec
    """An undeclared card has a spec that is made from its own figures, and is named by its PCI address."""
    declared: bool = True
    card: Card | None = None
    problem: Failure | None = None
    processes: tuple[GpuProcess, ...] = ()
    hold: Hold | None = None

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def pci(self) -> str | None:
        return self.card.pci if self.card else self.spec.pci

    def state(self, services_running: Sequence[bool | None] = ()) -> GpuState:
        """Judge it, given whether each service that is assigned to it runs. None means that this is not known.

        Utilisation plays no part, since an idle R9700 can read 100%.
        """
        if self.card is None or self.problem:
            return GpuState.UNKNOWN
        if any(services_running):
            return GpuState.BUSY
        if self.card.occupied_mib is None:
            return GpuState.UNKNOWN
        if self.card.occupied_mib > self.spec.idle_mib:
            return GpuState.BUSY
        if None in services_running:
            return GpuState.UNKNOWN
        return GpuState.FREE


@frozen
class Occupancy:
    gpus: tuple[HostGpu, ...]
    problems: tuple[Failure, ...] = ()
    """Those that belong to no one GPU."""


def read_occupancy(paths: Paths, declared: Sequence[GpuSpec], reading: Reading | None = None) -> Occupancy:
    """Return the declared GPUs, and then every other card. What cannot be read is a problem, and raises nothing.

    A caller that has read the cards already can pass its `reading`.
    """
    if reading is None:
        reading = read_cards({spec.vendor for spec in declared}, discover=True)
    holds: dict[str, Hold] = {}
    holds_problem = None
    try:
        holds = read_holds(paths)
    except Unknown as error:
        holds_problem = error.failures[0]
    gpus = []
    for spec, card in pair_cards(declared, reading):
        if card is None:
            hold = find_hold(holds, spec.name, spec.pci)
            gpus.append(HostGpu(spec, problem=why_missing(spec, reading), hold=hold))
            continue
        processes = tuple(classify_holder(holder, owner_of(holder.pid), spec.idle_mib) for holder in card.holders)
        hold = find_hold(holds, spec.name, card.pci)
        gpus.append(HostGpu(spec, spec in declared, card, card.problem or holds_problem, processes, hold))
    reported = {gpu.problem for gpu in gpus}
    return Occupancy(tuple(gpus), tuple(problem for problem in reading.problems.values() if problem not in reported))


def pair_cards(declared: Sequence[GpuSpec], reading: Reading) -> list[tuple[GpuSpec, Card | None]]:
    """Return each declared GPU with its card, and then each card that is left over."""
    pairs = [(spec, find_card(spec, reading.cards)) for spec in declared]
    taken = {(card.pci, card.uuid) for _, card in pairs if card}
    for card in reading.cards:
        if (card.pci, card.uuid) not in taken:
            pairs.append((_undeclared_spec(card), card))
    return pairs


def classify_holder(holder: Holder, owner: Owner, idle_mib: int) -> GpuProcess:
    """Decide whether a holder is part of the desktop, which `free-gpu` leaves alone."""
    if holder.name in _DISPLAY_SERVERS:
        desktop = True
    elif holder.compute:
        desktop = False
    elif owner.graphical:
        desktop = True
    else:
        # A small program that only draws is most likely a window, unless the system or a container runs it.
        is_small = (holder.memory_mib or 0) <= idle_mib
        desktop = is_small and not owner.container and not owner.system_unit
    return GpuProcess(holder, owner, desktop)


def _undeclared_spec(card: Card) -> GpuSpec:
    return GpuSpec(
        name=card.pci or card.uuid or card.vendor,
        vendor=card.vendor,
        pci=card.pci,
        uuid=card.uuid,
        unified=card.unified,
        memory_mib=card.total_mib,
    )
