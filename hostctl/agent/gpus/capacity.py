"""Whether a service may have its GPUs now. The guard asks at each start, and a change asks before it stops anything."""

import ipaddress
from collections.abc import Collection, Iterable
from dataclasses import replace

from hostctl.agent.frozen import frozen
from hostctl.agent.gpus.drivers import Card, Reading, find_card, why_missing
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.service import GpuSpec, Manifest, ServiceRecord
from hostctl.agent.state.holds import find_hold
from hostctl.agent.system.owners import owner_of


@frozen
class Shortage:
    failure: Failure
    may_pass: bool
    """The memory that is missing belongs to no process, as it does just after one has ended."""


def find_cards(service: Manifest, reading: Reading) -> tuple[list[tuple[GpuSpec, Card]], list[Failure]]:
    """Return each of a service's GPUs with its card, and a failure for each that could not be read."""
    found = []
    failures = []
    for gpu in service.gpus:
        card = find_card(gpu, reading.cards)
        if card and not card.problem:
            found.append((gpu, card))
        else:
            problem = card.problem if card and card.problem else why_missing(gpu, reading)
            failures.append(replace(problem, summary=f"GPU {gpu.name}: {problem.summary}"))
    return found, failures


def gpu_vendors(services: Iterable[Manifest]) -> set[str]:
    return {gpu.vendor for service in services for gpu in service.gpus}


def hold_on(gpu: GpuSpec, card: Card | None, holds: dict[str, Hold]) -> Failure | None:
    """Return why a GPU may not be used, if it is held. The card, where it is known, finds a hold by its address."""
    hold = find_hold(holds, gpu.name, card.pci if card else gpu.pci)
    if hold is None:
        return None
    return Failure(f"GPU {gpu.name} is {hold.describe()}", FailureCode.HELD, hint="`hostctl restore-gpu` ends the hold")


def need_on(record: ServiceRecord, gpu: str) -> int | None:
    """Return the MiB that a service needs on a GPU: as its owner says, else as last measured, else as predicted."""
    measured = record.measured_mib or {}
    return record.declared_mib or measured.get(gpu) or record.need_mib.get(gpu)


def margin_for(record: ServiceRecord) -> int:
    """Return the MiB that must be free on each GPU beyond a service's need, for it to load whole."""
    footprint = record.required_footprint
    if footprint is None or record.declared_mib:
        return 0
    return footprint.margin_mib


def shortage(
    record: ServiceRecord, gpu: GpuSpec, card: Card, *, leaving: Collection[str] = (), co_tenants: Collection[str] = ()
) -> Shortage | None:
    """Return why a card has too little room for a service, or None if it has enough or that cannot be told.

    `leaving` are the units that stop first, and `co_tenants` those that are meant to run beside this one.
    """
    if "foreign-holder" in record.ignore or card.available_mib is None or card.total_mib is None:
        return None
    holders = [(holder, owner_of(holder.pid)) for holder in card.holders]
    if any(holder.memory_mib is None and owner.system_unit in leaving for holder, owner in holders):
        return None  # How much will come back is unknown. The guard looks again after the stop.

    need = need_on(record, gpu.name)
    excused = set(leaving)
    if need is None:
        # The owner chose to share the card, so only strangers count, and only once they take half of it.
        excused.update(co_tenants)
    wanted = card.total_mib // 2 if need is None else need + margin_for(record)
    others = [(holder, owner) for holder, owner in holders if owner.system_unit not in excused]
    others_mib = sum(holder.memory_mib or 0 for holder, _ in others)

    room = card.available_mib + card.attributed_mib - others_mib
    if card.unified:
        unowned_mib = card.total_mib - card.available_mib - card.attributed_mib
    else:
        unowned_mib = card.unattributed_mib or 0
    if leaving and unowned_mib > gpu.idle_mib and (card.unified or not card.attributed_mib):
        # It is likely that of the leaving processes: their driver gives no figures, or they hold it as host memory.
        room += unowned_mib
    if room >= wanted or unowned_mib + others_mib <= gpu.idle_mib:
        return None

    held_by = [f"{holder.describe()}, {owner.describe()}" for holder, owner in others]
    if unowned_mib > gpu.idle_mib:
        held_by.append(f"{unowned_mib} MiB that no GPU process accounts for")
    needs = "an unknown amount" if need is None else f"{need} MiB"
    if need is not None and room >= need:
        needs += f", and {margin_for(record)} MiB more free or its engine moves part of it to the CPU"
    failure = Failure(
        f"GPU {gpu.name} has {room} MiB of room, and {record.name} needs {needs}. It is held by {'; '.join(held_by)}",
        FailureCode.NO_ROOM,
        hint="Run `hostctl free-gpu`, or set ignore: [foreign-holder]",
    )
    return Shortage(failure, may_pass=room + unowned_mib >= wanted)


def displaced_by(record: ServiceRecord, records: Iterable[ServiceRecord]) -> Failure | None:
    """Return why a service that is not enabled may not start: an enabled one was given its GPU or its port."""
    if record.enabled:
        return None
    for other in records:
        if other.enabled and (contested := _contested(record, other)):
            summary = f"the last change gave {contested} to {other.name}"
            return Failure(summary, FailureCode.DISPLACED, hint=f"Run `hostctl switch {record.name}`")
    return None


def _contested(one: ServiceRecord, other: ServiceRecord) -> str | None:
    """Name the GPU or the port that two services cannot both have."""
    others_gpus = {gpu.name for gpu in other.gpus}
    for gpu in one.gpus:
        if gpu.name in others_gpus and not _both_fit(gpu, need_on(one, gpu.name), need_on(other, gpu.name)):
            return f"GPU {gpu.name}"
    addresses = {ipaddress.ip_address(one.listen), ipaddress.ip_address(other.listen)}
    addresses_overlap = len(addresses) == 1 or any(address.is_unspecified for address in addresses)
    if one.host_port and one.host_port == other.host_port and addresses_overlap:
        return f"port {one.host_port}"
    return None


def _both_fit(gpu: GpuSpec, one_mib: int | None, other_mib: int | None) -> bool:
    if one_mib is None or other_mib is None or gpu.memory_mib is None:
        return False
    return one_mib + other_mib < gpu.memory_mib
