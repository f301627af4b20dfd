"""The drain and the stop, within whole changes. The sockets and the engine's answers are SIMULATED."""

import pytest

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.service import Launch, Metrics, Probe, ProofRequest
from hostctl.agent.services import drain, readiness
from hostctl.agent.services.endpoint import Endpoint, HttpReply
from hostctl.agent.services.stop import stop_services
from hostctl.agent.transaction import begin
from hostctl.engines.sglang.engine import IN_FLIGHT
from tests.unit.agent.fake_host import own

COUNTED = Probe(in_flight=Metrics("/metrics", ("running",)))


@pytest.fixture
def stop_under(fake_host, monkeypatch):
    """Stop a service whose clients are `peers(seconds)`. Give the result, the event and when the stop was ordered."""
    monkeypatch.setattr(begin, "check_starts", lambda *arguments: ())
    monkeypatch.setattr(readiness, "strangers_on", lambda *arguments, **options: [])
    monkeypatch.setattr(Endpoint, "health_problem", lambda self, timeout: None)

    def stop(peers, probe=COUNTED, requests=None):
        fake_host.apply((StepKind.START, own("a", port=8000, probe=probe)))
        began = fake_host.clock.now
        looks = []

        def connections(port, pid):
            looks.append(fake_host.clock.now - began)
            return peers(looks[-1])

        def metrics(self, path, timeout):
            return HttpReply(200, f"running {len(peers(looks[-1])) if requests is None else requests}")

        monkeypatch.setattr(drain, "connections", connections)
        monkeypatch.setattr(Endpoint, "request", metrics)
        result = fake_host.apply((StepKind.STOP, own("a", "disabled", port=8000, probe=probe)))
        assert fake_host.running() == {}
        return result, fake_host.events()[-1], looks[-1]

    return stop


def test_requests_that_come_during_the_drain_are_waited_for_too(stop_under):
    result, event, waited = stop_under(lambda at: {f"client{at}"} if at < 20 else set())

    assert 20 <= waited < 25
    assert (result.warnings, event.get("requests_cut")) == ((), None)


def test_what_outlasts_the_time_out_is_counted(stop_under):
    result, event, waited = stop_under(lambda at: {f"first{at}", f"second{at}"})

    assert 60 <= waited < 65
    assert (result.warnings, event["requests_cut"]) == (("the stop of a cut 2 requests in flight",), 2)


def test_the_instant_between_two_requests_is_no_lull(stop_under):
    _, event, waited = stop_under(lambda at: set() if at == 5 or at >= 30 else {"client"})

    assert waited >= 30
    assert "requests_cut" not in event


def test_an_idle_connection_delays_nothing(stop_under):
    result, _, waited = stop_under(lambda at: {"kept alive"}, requests=0)

    assert waited < 5
    assert result.warnings == ()


def test_a_client_that_comes_as_the_stop_is_ordered_is_counted(stop_under, fake_host):
    _, event, _ = stop_under(lambda at: set() if fake_host.running() else {"late"})

    assert event["requests_cut"] == 1


def test_connections_stand_for_the_requests_of_an_engine_that_counts_none(stop_under):
    result, event, _ = stop_under(lambda at: {"client"}, probe=Probe())

    assert (result.warnings, event["requests_cut"]) == (("the stop of a cut 1 open connection",), 1)


@pytest.mark.parametrize(("running", "tokens", "expected"), [(0, 0, 0), (0, 8192, 1), (3, 8192, 3)])
def test_a_prompt_that_sglang_is_still_reading_is_in_flight(monkeypatch, running, tokens, expected):
    figures = {"num_running_reqs": running, "num_waiting_reqs": 0, "num_used_tokens": tokens, "max_running_requests": 9}
    text = "".join(
        f'# TYPE sglang_{key} gauge\nsglang_{key}{{dp_rank="0"}} {value}\n' for key, value in figures.items()
    )
    monkeypatch.setattr(Endpoint, "request", lambda self, path, timeout: HttpReply(200, text))

    assert Endpoint(own("a", probe=Probe(in_flight=IN_FLIGHT)), None).in_flight(1) == expected


MODEL_SERVER = {"probe": Probe(completions=(ProofRequest("/v1/completions", {}, "choices"),))}
PATIENT = Launch(argv=["serve"], user="root", directives={"Service": {"TimeoutStopSec": ["300"]}})


@pytest.mark.parametrize(
    ("record", "is_killed"),
    [
        (own("a", entry=None, **MODEL_SERVER), True),
        (own("a", entry=None, launch=PATIENT, **MODEL_SERVER), False),
        (own("a", entry=None), False),
    ],
)
def test_a_model_server_with_a_unit_of_format_1_is_killed_if_it_hangs(fake_host, monkeypatch, record, is_killed):
    verbs = []

    def systemctl(*words, check=True, timeout=None):
        verbs.append(words[0])
        if timeout:
            raise Unknown("it did not answer")

    monkeypatch.setattr(fake_host.systemd, "systemctl", systemctl)

    stop_services(fake_host.context, [record])

    assert ("kill" in verbs) == is_killed
