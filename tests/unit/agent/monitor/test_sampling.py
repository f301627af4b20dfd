from itertools import count

import pytest

from hostctl.agent.monitor import sampling
from hostctl.agent.monitor.hangs import follow_vitals, why_hung
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.watches import Vitals
from tests.unit.agent.fake_host import own


@pytest.mark.parametrize(("answer_s", "is_hung"), [(0, True), (5, False)])
def test_a_growing_log_excuses_a_health_check_that_times_out_and_none_that_is_refused(
    host, monkeypatch, answer_s, is_hung
):
    def fail_health_check(endpoint, timeout):
        host.clock.now += answer_s
        return "it fails"

    lines = count()
    monkeypatch.setattr(Endpoint, "health_problem", fail_health_check)
    monkeypatch.setattr(sampling, "connections", lambda port: {"a client"})
    monkeypatch.setattr(sampling, "_read_activity", lambda record: (host.clock.now, next(lines)))
    record = own("chat", port=8000)

    vitals = Vitals()
    for _ in range(130):
        host.clock.now += 15
        sample = sampling.take_sample(host.context, record, is_stalled=False)
        hang = why_hung(vitals, sample, host.clock.now, 120)
        vitals = follow_vitals(vitals, sample, host.clock.now)

    assert bool(hang) == is_hung
