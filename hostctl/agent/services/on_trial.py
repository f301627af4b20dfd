"""What a running trial means for the state of a service, and for a wake."""

import math
from collections.abc import Mapping
from dataclasses import replace

from hostctl.agent.context import Context
from hostctl.agent.errors import Refused
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.observation import ServiceState
from hostctl.agent.messages.service import Manifest, ServiceRecord
from hostctl.agent.messages.trials import Trial
from hostctl.agent.services.observe import compare_with_inventory
from hostctl.agent.state.trials import trials_in_force


def with_trials(
    context: Context, states: Mapping[str, ServiceState], wanted: Mapping[str, Manifest]
) -> dict[str, ServiceState]:
    """Return the states with each trial's part in them. A remark on that replaces any about the inventory."""
    marked = dict(states)
    for trial in trials_in_force(context.paths):
        for name in trial.records.keys() & states.keys():
            state = states[name]
            about_inventory = compare_with_inventory(wanted.get(name), state.record)
            remarks = [remark for remark in state.remarks if remark != about_inventory]
            if name != trial.service:
                marked[name] = replace(state, displaced_by=trial.service, remarks=(*remarks, trial.describe_for(name)))
                continue
            remarks.append(_describe_deadline(trial, context.clock.time()))
            marked[name] = replace(state, until=trial.until, remarks=tuple(remarks))
    return marked


def refuse_if_idled(context: Context, record: ServiceRecord) -> None:
    """Raise Refused if a trial keeps this on-demand service from loading."""
    for trial in trials_in_force(context.paths):
        if record.name not in trial.idled:
            continue
        if not context.systemd.is_unit_running(record.unit):
            raise Refused(Failure(trial.describe_for(record.name), FailureCode.NO_ROOM, record.name))


def _describe_deadline(trial: Trial, now: float) -> str:
    minutes = math.ceil((trial.ends_at - now) / 60)
    left = f"{minutes} min left" if minutes > 0 else "its time is up"
    return f"{trial.describe_for(trial.service)} ({left})"
