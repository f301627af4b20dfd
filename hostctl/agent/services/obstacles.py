"""What stands in the way of a start at this moment. The guard waits for it, and `status` names it."""

import shutil
import socket
from collections.abc import Sequence

from hostctl.agent.context import Context
from hostctl.agent.gpus.capacity import displaced_by, find_cards, gpu_vendors, hold_on, shortage
from hostctl.agent.gpus.drivers import Card, read_cards
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.store import records_in_force
from hostctl.agent.system.mounts import unmounted
from hostctl.agent.system.owners import owner_of
from hostctl.agent.system.programs import run_program

_CONNECT_TIMEOUT_S = 3
_COMPUTE_DEVICES = {"nvidia": "dev/nvidia-uvm", "amd": "dev/kfd"}


def present_obstacle(context: Context, record: ServiceRecord) -> Failure | None:
    """Return what the guard would now refuse the service for, or wait for. This waits for nothing, and only reads."""
    records = list(records_in_force(context.paths).values())
    cards, unreadable = find_cards(record, read_cards(gpu_vendors([record])))
    holds = read_holds(context.paths)
    obstacles = [displaced_by(record, records), *(hold_on(gpu, card, holds) for gpu, card in cards), *unreadable]
    obstacles += late_dependencies(context.paths, record, [card for _, card in cards])
    co_tenants = [other.unit for other in records if other.enabled]
    for gpu, card in cards:
        # One that is loading again has found its room.
        has_room = any(owner_of(holder.pid).system_unit == record.unit for holder in card.holders)
        if not has_room and (short := shortage(record, gpu, card, co_tenants=co_tenants)):
            obstacles.append(short.failure)
    return next((obstacle for obstacle in obstacles if obstacle), None)


def late_dependencies(paths: Paths, record: ServiceRecord, cards: Sequence[Card]) -> list[Failure]:
    """Return what the service needs and does not have yet, of the things that may come by themselves."""
    late = [Failure(f"{mount} is not mounted", FailureCode.NOT_MOUNTED) for mount in unmounted(record.mounts)]
    if record.is_own:
        for card in cards:
            if problem := _why_it_cannot_compute(paths, card):
                late.append(Failure(problem, FailureCode.GPU_UNAVAILABLE))
    for address, port in record.peers:
        try:
            socket.create_connection((address, port), _CONNECT_TIMEOUT_S).close()
        except OSError:
            late.append(Failure(f"its worker at {address} does not listen on port {port}", FailureCode.PEER_DOWN))
    return late


def make_compute_device(paths: Paths, card: Card) -> None:
    """CUDA would make the device itself, but through a setuid program that the service may not run."""
    device = paths.root / _COMPUTE_DEVICES[card.vendor]
    if card.vendor == "nvidia" and not device.exists() and shutil.which("nvidia-modprobe"):
        run_program(["nvidia-modprobe", "-u", "-c", "0"], check=False, timeout=30)


def _why_it_cannot_compute(paths: Paths, card: Card) -> str | None:
    """A card can be read before it can compute, and an engine that finds none may fall back to the CPU."""
    device = paths.root / _COMPUTE_DEVICES[card.vendor]
    if not device.exists():
        return f"{device} does not exist"
    if card.vendor == "amd" and card.rocm_uuid is None and card.rocm_ordinal is None:
        return f"the card at {card.pci} is not in the KFD topology"
    return None
