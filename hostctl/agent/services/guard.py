"""The guard runs before each start of a unit, whoever asks. It waits for what is late, and refuses what would harm."""

from collections.abc import Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.gpus.capacity import Shortage, displaced_by, find_cards, gpu_vendors, hold_on, shortage
from hostctl.agent.gpus.drivers import Card, read_cards
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import GpuSpec, ServiceRecord
from hostctl.agent.services.model_cache import reopen_after_login
from hostctl.agent.services.obstacles import late_dependencies, make_compute_device
from hostctl.agent.services.restarts import may_start_now
from hostctl.agent.services.start_variables import write_start_variables
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.start_status import StartOutcome, StartStatus, announce_start, forget_start
from hostctl.agent.state.store import records_in_force

# A refusal has a status of its own. systemd takes one in silence, so a crash of Python must not pass for it.
REFUSAL_STATUS = 75
LONGEST_WAIT_S = 120
_MEMORY_WAIT_S = 30
_POLL_S = 0.2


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
            guard(context, records[name], list(records.values()))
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


def guard(context: Context, record: ServiceRecord, records: Sequence[ServiceRecord]) -> None:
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
                make_compute_device(paths, card)

        late = unreadable or late_dependencies(paths, record, [card for _, card in cards])
        if late:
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
