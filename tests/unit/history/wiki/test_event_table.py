import pytest

from hostctl.agent.messages.events import Event
from hostctl.agent.messages.failure import Failure
from hostctl.history.wiki.event_table import summary

CHATTER = ["I srv init: using 8 threads for the HTTP server"] * 10
FAILURE = Failure("it exited", service="new", log_tail=(*CHATTER, "E error loading model: missing tensor", *CHATTER))
EXCERPT = "new: it exited. From its log:\n  | E error loading model: missing tensor"
FAILED = Event("e", "2026-08-01T09:00:00Z", "box", "switch", "failed")


@pytest.mark.parametrize("failure", [FAILURE, None], ids=["with its failure", "with only its error"])
@pytest.mark.parametrize("rest", ["", "\nTHE ROLLBACK FAILED TOO"])
def test_a_shortened_error_keeps_the_cause_from_the_middle_of_the_log(failure, rest):
    assert summary(FAILED._replace(error=FAILURE.describe() + rest, failure=failure)) == [EXCERPT + rest]
