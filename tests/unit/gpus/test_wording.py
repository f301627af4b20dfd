import time

import pytest

from hostctl.agent.messages.holds import Hold, Loan
from hostctl.gpus.wording import describe_hold


@pytest.fixture
def in_chicago():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST6CDT,M3.2.0,M11.1.0")
        time.tzset()
        yield
    time.tzset()


def test_each_time_of_a_hold_names_its_zone(in_chicago):
    hold = Hold("rtx", None, "ops", "2036-01-01T02:00:00Z", None, loan=Loan(id="a", until="2036-07-01T02:00:00Z"))

    assert describe_hold(hold) == "held by ops since 2035-12-31 20:00 CST, lent until 2036-06-30 21:00 CDT"
