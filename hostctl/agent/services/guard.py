"""The guard runs before each start of a unit, whoever asks. It waits for what is late, and refuses what would harm."""

import shutil
import socket
from collections.abc import Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.gpus.capacity import Shortage, displaced_by, find_cards, gpu_vendors, hold_on, shortage
from hostctl.agent.gpus.drivers import Card, read_cards
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import GpuSpec, ServiceRecord
from hostctl.agent.services.model_cache import reopen_after_login
from hostctl.agent.services.restarts import may_start_now
from hostctl.agent.services.start_variables import write_start_variables
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.start_status import StartOutcome, StartStatus, announce_start, forget_start
from hostctl.agent.state.store import records_in_force
from hostctl.agent.system.mounts import unmounted
from hostctl.agent.system.programs import run_program

# A refusal has a status of its own. systemd takes one in silence, so a crash of Python must not pass for it.
REFUSAL_STATUS = 75
LONGEST_WAIT_S = 120
_MEMORY_WAIT_S = 30
_CONNECT_TIMEOUT_S = 3
_POLL_S = 0.2
_COMPUTE_DEVICES = {"nvidia": "dev/nvidia-uvm", "amd": "dev/kfd"}


def guard_command(context: Context, arguments: list[str]) -> int:
    name, *options = arguments
    paths = context.paths
    records = records_in_force(paths)
    # A hand-written unit restarts as its author has said.
    if "hand-written" not in options and not may_start_now(context, name):
        return REFUSAL_STATUS
    forget_start(paths, name)
    try:
        if name in records:
            _guard(context, records[name], list(records.values()))
        elif "hand-written" not in options:
            summary = f"{paths.committed} has no record of {name}"
            raise AgentError(Failure(summary, FailureCode.NO_RECORD, hint="Run `hostctl deploy`"))
    except Refused as refusal:
        status = StartStatus(StartOutcome.REFUSED, f"not started: {refusal}.", refusal.failures[0])
        announce_start(paths, name, replace(status, at=context.clock.monotonic()))
        return REFUSAL_STATUS
    except AgentError as error:
        status = StartStatus(StartOutcome.FAILED, f"cannot start: {error}", error.failures[0])
        announce_start(paths, name, replace(status, at=context.clock.monotonic()))
        return 1
    return 0


def present_obstacle(context: Context, record: ServiceRecord) -> Failure | None:
    """Return what the guard would now refuse the service for, or wait for. This waits for nothing, and only reads."""
    records = list(records_in_force(context.paths).values())
    cards, unreadable = find_cards(record, read_cards(gpu_vendors([record])))
    holds = read_holds(context.paths)
    obstacles = [displaced_by(record, records), *(hold_on(gpu, card, holds) for gpu, card in cards), *unreadable]
    obstacles += _late_dependencies(context.paths, record, [card for _, card in cards])
    # What the service's own process holds, if it is loading again, is not in its way.
    co_tenants = [other.unit for other in records if other.enabled]
    for gpu, card in cards:
        if short := shortage(record, gpu, card, leaving=[record.unit], co_tenants=co_tenants):
            obstacles.append(short.failure)
    return next((obstacle for obstacle in obstacles if obstacle), None)


def _guard(context: Context, record: ServiceRecord, records: Sequence[ServiceRecord]) -> None:
    """Return once the service may start. Raise Refused if it must not, and AgentError if something never came."""
    paths = context.paths
    if displaced := displaced_by(record, records):
        raise Refused(displaced)
    # A hold is known by the GPU's name too, so it need not wait for a driver that is late.
    for gpu in record.gpus:
        _refuse_if_held(paths, gpu, None)

    co_tenants = [other.unit for other in records if other.enabled]
    patience = min(LONGEST_WAIT_S, record.start_timeout)
    began = context.clock.monotonic()
    while True:
        waited = context.clock.monotonic() - began
        reading = read_cards(gpu_vendors([record]))
        cards, unreadable = find_cards(record, reading)
        for gpu, card in cards:
            _refuse_if_held(paths, gpu, card)
            if record.is_own:
                _make_compute_device(paths, card)

        if late := unreadable or _late_dependencies(paths, record, [card for _, card in cards]):
            if waited >= patience:
                raise AgentError(replace(late[0], summary=f"after {patience:g} s, {late[0].summary}"))
            waiting_for = late[0].message
        elif short := _first_shortage(record, cards, co_tenants):
            if not short.may_pass or waited >= min(_MEMORY_WAIT_S, patience):
                raise Refused(short.failure)
            waiting_for = "GPU memory is still being released"
        else:
            reopen_after_login(record.model_caches)
            write_start_variables(paths, record, [card for _, card in cards], reading.cards)
            return
        announce_start(paths, record.name, StartStatus(StartOutcome.WAITING, f"waiting: {waiting_for}"))
        context.clock.sleep(_POLL_S)


def _refuse_if_held(paths: Paths, gpu: GpuSpec, card: Card | None) -> None:
    if hold := hold_on(gpu, card, read_holds(paths)):
        raise Refused(hold)


def _first_shortage(
    record: ServiceRecord, cards: Sequence[tuple[GpuSpec, Card]], co_tenants: Sequence[str]
) -> Shortage | None:
    for gpu, card in cards:
        if short := shortage(record, gpu, card, co_tenants=co_tenants):
            return short
    return None


def _late_dependencies(paths: Paths, record: ServiceRecord, cards: Sequence[Card]) -> list[Failure]:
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


def _make_compute_device(paths: Paths, card: Card) -> None:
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
