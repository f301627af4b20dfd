from hostctl.history.events import Event
from hostctl.history.wiki.event_table import summary


def test_a_shortened_error_keeps_the_cause_from_the_middle_of_the_log():
    chatter = ["  | I srv init: using 8 threads for the HTTP server"] * 10
    lines = ["new: it exited. Its last lines:", *chatter, "  | E error loading model: missing tensor", *chatter]
    event = Event(**dict.fromkeys(Event._fields))._replace(error="\n".join(lines))

    assert summary(event) == ["new: it exited. From its log:\n  | E error loading model: missing tensor"]
