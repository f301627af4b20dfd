"""A change's starts: its boot services all at once, and then its on-demand ones in turn, each with room made for it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import AgentError
from hostctl.agent.messages.change import STARTING
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.routing.publish import pause_routes
from hostctl.agent.services.drain import Drain
from hostctl.agent.services.lifecycle import start_and_prove
from hostctl.agent.services.room import NeighboursAreAnswering, make_room, stop_for_room
from hostctl.agent.state.start_status import last_start
from hostctl.agent.transaction.change_log import ChangeLog
from hostctl.agent.transaction.journal import Journal

# What GPU runtimes and engines print when an allocation fails, or when they find too little free to begin.
_OUT_OF_MEMORY = re.compile(
    r"out ?of ?(device ?)?memory|(failed|unable) to allocate|(free|not enough) memory", re.IGNORECASE
)


def prove_in_turn(
    context: Context, journal: Journal, log: ChangeLog, records: Mapping[str, ServiceRecord]
) -> dict[str, ServiceRecord]:
    """Start and prove the change's services, and return their records with the memory that each was seen to hold.

    `records` are all those that the host will have after the commit.
    """
    proved: dict[str, ServiceRecord] = {}
    for turn in _turns(journal):
        _prove_with_room(context, turn, list({**records, **proved}.values()), log)
        # This is read at once, since the next turn may stop them.
        for record in turn:
            status = last_start(context.paths, record.name)
            proved[record.name] = replace(record, measured_mib=status.memory_mib if status else None)
    return proved


def _turns(journal: Journal) -> list[list[ServiceRecord]]:
    steps = journal.steps_of(*STARTING)
    # Those that were loaded come last, so that they are the ones which stay loaded.
    on_demand = sorted((step for step in steps if step.after.on_demand), key=journal.was_running)
    turns = [[step.after] for step in on_demand]
    if at_boot := [step.after for step in steps if not step.after.on_demand]:
        turns.insert(0, at_boot)
    return turns


def _prove_with_room(
    context: Context, turn: Sequence[ServiceRecord], records: Sequence[ServiceRecord], log: ChangeLog
) -> None:
    """A prediction may be too low, so one that runs out of memory is tried once more with all the room there is."""
    _make_room(context, turn, records, log)
    try:
        start_and_prove(context, turn, log.say, log.raise_if_cancelled)
    except AgentError as error:
        failure = error.failures[0]
        if not _ran_out_of_memory(failure):
            raise
        (failed,) = [record for record in turn if record.name == failure.service]
        context.systemd.systemctl("stop", "--", failed.unit)
        unknown_need = replace(failed, declared_mib=None, measured_mib=None, need_mib={})
        if not _make_room(context, [unknown_need], records, log):
            raise
        log.say(f"{failed.name} needed more memory than was expected: trying it again")
        start_and_prove(context, turn, log.say, log.raise_if_cancelled)


def _ran_out_of_memory(failure: Failure) -> bool:
    # An engine that finds too little room may move layers to the CPU instead of failing.
    if failure.code in (FailureCode.OUT_OF_MEMORY, FailureCode.ON_CPU):
        return True
    return any(_OUT_OF_MEMORY.search(line) for line in failure.log_tail)


def _make_room(
    context: Context, incoming: Sequence[ServiceRecord], records: Sequence[ServiceRecord], log: ChangeLog
) -> tuple[str, ...]:
    """Return what was stopped. Unlike a wake, a change waits for answers in flight only until their drain_timeout."""
    try:
        return make_room(context, incoming, records, log.say)
    except NeighboursAreAnswering as refusal:
        drain = Drain(context, pause_routes(context, refusal.leaving, log.say, log.raise_if_cancelled), log.say)
        drain.wait(log.raise_if_cancelled)
        log.record_cuts(drain.cut())
        stop_for_room(context, refusal.leaving, log.say)
        return tuple(record.name for record in refusal.leaving)
