import pytest

from hostctl.agent.messages.events import Event
from hostctl.history.trials import was_only_tried


@pytest.mark.parametrize(
    ("happenings", "has_no_page"),
    [
        ([("try", "start"), ("bench", None), ("down", None), ("free-gpu", "stop"), ("try", "end")], True),
        ([("try", None)], True),
        ([("deploy", "install"), ("try", "start")], False),
        ([("note", None)], False),
    ],
)
def test_only_a_service_that_was_never_more_than_tried_goes_without_a_page(happenings, has_no_page):
    events = [Event("id", "time", "box", action, "done", "new", step=step) for action, step in happenings]
    assert was_only_tried(events) == has_no_page
