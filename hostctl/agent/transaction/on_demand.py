"""What a change must know of on-demand services, which come and go between its plan and its lock."""

from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.messages.change import STARTING, STOPPING, ChangeStep, StepKind
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.store import read_committed
from hostctl.agent.system.systemd import is_running
from hostctl.agent.transaction.journal import Journal


def adjust_for_wakes(journal: Journal) -> tuple[ChangeStep, ...]:
    """Return the steps as they must be now, since a service may have been woken or idled after the plan was made."""
    return tuple(replace(step, kind=_kind_now(step, is_running=journal.was_running(step))) for step in journal.steps)


def _kind_now(step: ChangeStep, *, is_running: bool) -> StepKind:
    if step.old is None or not step.old.wakes_on_request:
        return step.kind
    if step.kind is StepKind.START and is_running:
        return StepKind.RESTART
    if step.kind is StepKind.UPDATE and step.after.starts_at_boot and not is_running:
        return StepKind.START
    return step.kind


def find_displaceable(context: Context, journal: Journal) -> tuple[ServiceRecord, ...]:
    """Return the running services that the change leaves running unless it needs their room, as they are committed."""
    if not journal.steps_of(*STARTING):
        return ()
    stopping = {step.name for step in journal.steps_of(*STOPPING)}
    updated = {step.name: step.after for step in journal.steps_of(StepKind.UPDATE)}
    committed = read_committed(context.paths).services
    records = {**updated, **committed}
    on_demand = [
        record for name, record in records.items() if updated.get(name, record).on_demand and name not in stopping
    ]
    units = context.systemd.show([record.unit for record in on_demand], ["ActiveState", "Job"])
    return tuple(record for record in on_demand if is_running(units[record.unit]))
