import pytest

from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.outcome import ChangeResult, Outcome, RecentChanges
from hostctl.agent.messages.service import State
from hostctl.history.last_change import news
from tests.unit.history.samples import event, fleet_of, happen, llama


def told(wiki, state, outcome, states, collected, actual):
    last_event = event()
    if collected:
        happen(wiki, last_event)
    failures = (Failure("no", log_tail=("luck",)),)
    change = ChangeResult(
        id="c", action="switch", by="ops", time="now", outcome=outcome, failures=failures, states={"a": states}
    )
    fleet = fleet_of(wiki, box={"a": llama(state)})
    return news(fleet, fleet.hosts["box"], RecentChanges(last=change, last_event=last_event["id"]), {"a": actual})


@pytest.mark.parametrize(
    ("state", "collected", "count"), [("enabled", True, 2), ("disabled", False, 1), ("disabled", True, 0)]
)
def test_a_rollback_is_told_until_it_is_known_and_the_inventory_agrees(tmp_path, state, collected, count):
    lines = told(tmp_path, state, Outcome.ROLLED_BACK, (State.DISABLED, State.ENABLED), collected, Actual.STOPPED)

    assert lines[:1] == ["switch by ops at now was rolled back: no"][:count]
    assert len(lines) == count


@pytest.mark.parametrize(("actual", "count"), [(Actual.FAILED, 1), (Actual.READY, 0)])
def test_a_failed_rollback_is_told_until_the_service_is_back(tmp_path, actual, count):
    assert len(told(tmp_path, "enabled", Outcome.FAILED, (State.ENABLED, State.ENABLED), True, actual)) == count


def test_an_outage_since_does_not_make_a_change_news_again(tmp_path):
    collected = event()
    happen(tmp_path, collected)
    change = ChangeResult(id="c", action="switch", by="ops", time="now", outcome=Outcome.DONE)
    changes = RecentChanges(last=change, last_event="0" * 32, last_asked_event=collected["id"])
    fleet = fleet_of(tmp_path, box={"a": llama("enabled")})

    assert news(fleet, fleet.hosts["box"], changes, {}) == []


def test_a_change_that_went_well_says_why_it_is_news(tmp_path):
    change = ChangeResult(id="c", action="deploy", by="ops", time="now", outcome=Outcome.DONE)
    fleet = fleet_of(tmp_path, box={"a": llama("enabled")})

    assert news(fleet, fleet.hosts["box"], RecentChanges(last=change, last_event="0" * 32), {}) == [
        "deploy by ops at now went through, and is not yet in this wiki. `hostctl wiki` collects it"
    ]
