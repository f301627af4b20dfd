"""The monitor's duty to trials: end one whose time is up, and record one that a boot has ended."""

from hostctl.agent.context import Context
from hostctl.agent.monitor.background import run_in_background
from hostctl.agent.state.store import has_trials

END_TRIALS_UNIT = "hostctl-end-trials.service"


def watch_trials(context: Context) -> None:
    if not has_trials(context.paths):
        return
    # A host with no trial is spared this import.
    from hostctl.agent.state.trials import is_over, read_trials

    if any(is_over(context.paths, trial, context.clock.time()) for trial in read_trials(context.paths)):
        run_in_background(context, END_TRIALS_UNIT, "end a trial", "end-trials")
