"""Which trials are running on this host."""

from hostctl.agent.context import Context
from hostctl.agent.handlers import handles
from hostctl.agent.messages.call import Nothing
from hostctl.agent.messages.trials import LIST_TRIALS, RunningTrials
from hostctl.agent.state.trials import trials_in_force


@handles(LIST_TRIALS)
def list_trials(context: Context, request: Nothing) -> RunningTrials:
    return RunningTrials(tuple(trials_in_force(context.paths)))
