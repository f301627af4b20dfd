"""Making room on a GPU by stopping on-demand services, going by the memory that each is seen to hold."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.gpus.capacity import find_cards, gpu_vendors, hold_on, margin_for, need_on, shortage
from hostctl.agent.gpus.drivers import Card, read_cards
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import GpuSpec, ServiceRecord
from hostctl.agent.routing.usage import last_used
from hostctl.agent.services.idle import claim_if_idle
from hostctl.agent.services.lifecycle import stop_and_release
from hostctl.agent.services.room_plan import Neighbour, choose_leaving
from hostctl.agent.state.holds import read_holds
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.systemd import is_running


class NeighboursAreAnswering(Refused):
    """There is room only if a service stops that has a request in flight."""

    def __init__(self, answering: Sequence[str], leaving: Sequence[ServiceRecord]) -> None:
        summary = f"the room that it needs is that of {', '.join(answering)}, with a request in flight"
        super().__init__(Failure(summary, FailureCode.NO_ROOM, hint="Try again when that has been answered"))
        self.answering = tuple(answering)
        self.leaving = leaving
        """All that would have to stop, answering or not."""


def make_room(
    context: Context, incoming: Sequence[ServiceRecord], records: Iterable[ServiceRecord], say: Callable[[str], None]
) -> tuple[str, ...]:
    """Stop as few idle on-demand services of `records` as `incoming` need, and return their names.

    It raises Refused, with nothing stopped, if that would not be enough. The caller holds the host's lock.
    """
    names = {record.name for record in incoming}
    gpus = {gpu.name for record in incoming for gpu in record.gpus}
    sharing = [each for each in records if each.name not in names and any(gpu.name in gpus for gpu in each.gpus)]
    if not any(record.on_demand for record in sharing):
        return ()
    units = context.systemd.show([record.unit for record in (*incoming, *sharing)], ["ActiveState", "Job"])
    arriving = [record for record in incoming if units[record.unit]["ActiveState"] != "active"]
    running = [record for record in sharing if is_running(units[record.unit])]
    loaded = [record for record in running if record.on_demand]
    if not arriving or not loaded:
        return ()

    loaded.sort(key=lambda record: last_used(context.paths, record.name))
    loading = [record for record in running if units[record.unit]["ActiveState"] not in ("active", "deactivating")]
    cards = _usable_cards(context, arriving, loaded, running)
    neighbours = [_as_neighbour(record, cards, is_loading=record in loading) for record in loaded]
    missing_mib = {gpu.name: _missing_mib(gpu, card, arriving, loading, neighbours) for gpu, card in cards.items()}
    return _stop_idle(context, missing_mib, neighbours, {record.name: record for record in loaded}, say)


def stop_for_room(context: Context, leaving: Sequence[ServiceRecord], say: Callable[[str], None]) -> None:
    if leaving:
        say(f"idling {', '.join(record.name for record in leaving)} to make room")
    for warning in stop_and_release(context, leaving, say):
        say(warning)


def _usable_cards(
    context: Context,
    arriving: Sequence[ServiceRecord],
    loaded: Sequence[ServiceRecord],
    running: Sequence[ServiceRecord],
) -> dict[GpuSpec, Card]:
    """Return the cards of the arriving services. Raise Refused for one that is held, or too full without `loaded`."""
    reading = read_cards(gpu_vendors(arriving))
    holds = read_holds(context.paths)
    leaving = [record.unit for record in (*loaded, *arriving)]
    co_tenants = [record.unit for record in running]
    usable = {}
    for record in arriving:
        # The guard waits for a card that cannot be read yet.
        cards, _ = find_cards(record, reading)
        for gpu, card in cards:
            if hold := hold_on(gpu, card, holds):
                raise Refused(replace(hold, service=record.name))
            if short := shortage(record, gpu, card, leaving=leaving, co_tenants=co_tenants):
                raise Refused(replace(short.failure, service=record.name))
            usable[gpu] = card
    return usable


def _as_neighbour(record: ServiceRecord, cards: dict[GpuSpec, Card], *, is_loading: bool) -> Neighbour:
    frees_mib = {}
    for gpu, card in cards.items():
        if not _uses(record, gpu):
            continue
        held_mib = _held_mib(record, card)
        if is_loading:
            held_mib += _yet_to_load_mib(record, gpu, card)
        # Where the driver gives no figure and its need is unknown, it stops only if the others are not enough.
        frees_mib[gpu.name] = held_mib or need_on(record, gpu.name) or 1
    return Neighbour(record.name, frees_mib)


def _missing_mib(
    gpu: GpuSpec,
    card: Card,
    arriving: Sequence[ServiceRecord],
    loading: Sequence[ServiceRecord],
    neighbours: Sequence[Neighbour],
) -> int:
    """Return how much the neighbours must give back, which is all that they have if a figure is unknown."""
    all_mib = sum(neighbour.frees_mib.get(gpu.name, 0) for neighbour in neighbours)
    if card.available_mib is None or any(need_on(each, gpu.name) is None for each in arriving if _uses(each, gpu)):
        return all_mib
    wanted_mib = sum(_yet_to_load_mib(record, gpu, card) for record in (*arriving, *loading) if _uses(record, gpu))
    return min(wanted_mib - card.available_mib, all_mib)


def _stop_idle(
    context: Context,
    missing_mib: dict[str, int],
    neighbours: Sequence[Neighbour],
    records: dict[str, ServiceRecord],
    say: Callable[[str], None],
) -> tuple[str, ...]:
    """Only those that are chosen are asked whether they are answering. If one is, the choice is made again."""
    answering: set[str] = set()
    while (chosen := choose_leaving(missing_mib, neighbours, answering)) is not None:
        with ExitStack() as claims:
            busy = [name for name in chosen if not claims.enter_context(claim_if_idle(context, records[name]))]
            if not busy:
                stop_for_room(context, [records[name] for name in chosen], say)
                return tuple(chosen)
        answering.update(busy)
    needed = _choose_with_answering(missing_mib, neighbours, answering)
    raise NeighboursAreAnswering([name for name in needed if name in answering], [records[name] for name in needed])


def _choose_with_answering(
    missing_mib: dict[str, int], neighbours: Sequence[Neighbour], answering: Collection[str]
) -> list[str]:
    answering_last = sorted(neighbours, key=lambda neighbour: neighbour.name in answering)
    chosen = choose_leaving(missing_mib, answering_last, answering=())
    assert chosen is not None, "no more is ever missing than the neighbours have"
    return chosen


def _uses(record: ServiceRecord, gpu: GpuSpec) -> bool:
    return any(own.name == gpu.name for own in record.gpus)


def _held_mib(record: ServiceRecord, card: Card) -> int:
    return sum(holder.memory_mib or 0 for holder in card.holders if owner_of(holder.pid).system_unit == record.unit)


def _yet_to_load_mib(record: ServiceRecord, gpu: GpuSpec, card: Card) -> int:
    return max(0, (need_on(record, gpu.name) or 0) + margin_for(record) - _held_mib(record, card))
