"""A trial that was not kept has its lines in the history, and no page."""

from collections.abc import Sequence

from hostctl.agent.messages.events import HOLD_ACTIONS, Event
from hostctl.agent.messages.trials import TRY


def was_only_tried(events: Sequence[Event]) -> bool:
    """Whether these events of one service are of trials alone, and of what befell it during them."""
    has_trial = False
    for event in events:
        if event.action == TRY:
            has_trial = True
        elif event.step and event.action not in HOLD_ACTIONS:
            return False
    return has_trial
