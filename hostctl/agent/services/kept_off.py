"""The one place that says why an enabled service is meant to be left alone for now."""

from hostctl.agent.context import Context
from hostctl.agent.messages.service import ServiceRecord
from hostctl.agent.state.holds import find_hold, read_holds
from hostctl.agent.state.store import has_trials


def why_kept_off(context: Context, record: ServiceRecord, *, running: bool) -> str | None:
    """Say what keeps the service off, or return None. The monitor neither heals nor reports one that is kept off."""
    holds = read_holds(context.paths)
    held_services = {workload.service for hold in holds.values() for workload in hold.workloads}
    is_held = record.name in held_services or any(find_hold(holds, gpu.name, gpu.pci) for gpu in record.gpus)
    if is_held and not running:
        return "its GPU is held"
    if record.on_demand and not running:
        return "it starts on demand"
    if record.name in _services_being_changed(context):
        return "a change to it is under way"
    if record.name in _services_of_ending_trials(context):
        return "a trial is ending"
    return None


def _services_of_ending_trials(context: Context) -> list[str]:
    """While a trial runs, what it displaced is disabled by its record. It is enabled again before it has started."""
    paths = context.paths
    if not has_trials(paths):
        return []
    from hostctl.agent.state.trials import read_ending, read_trials

    return [name for trial in read_trials(paths) if read_ending(paths, trial) for name in trial.records]


def _services_being_changed(context: Context) -> list[str]:
    if not context.paths.journal.exists():
        return []
    # The monitor asks at every round, and a change is rare.
    from hostctl.agent.transaction.journal import read_journal

    journal = read_journal(context.paths)
    return [step.name for step in journal.steps] if journal else []
