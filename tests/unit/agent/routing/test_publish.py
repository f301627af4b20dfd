import fcntl

import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.routes import RouteTable
from hostctl.agent.messages.trials import EndTrialRequest, TrialTerms
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.services.endpoint import Endpoint
from hostctl.agent.state.documents import read_document
from hostctl.agent.trials.end import end_trial
from tests.unit.agent.fake_host import Cut, own


@pytest.fixture
def host(fake_host, monkeypatch):
    monkeypatch.setattr(Endpoint, "health_problem", lambda endpoint, timeout: None)
    monkeypatch.setattr("hostctl.agent.services.preflight.strangers_on", lambda *arguments, **options: [])
    fake_host.files = GatewayPaths(fake_host.paths)
    fake_host.paths.state.mkdir(parents=True, exist_ok=True)
    fake_host.files.config.touch()
    assert fake_host.apply((StepKind.START, own("old", port=8000))).outcome is Outcome.DONE
    return fake_host


def paused(host):
    return {route.name: route.paused for route in read_document(host.files.routes, RouteTable).routes}


def switch(command="serve"):
    return (StepKind.STOP, own("old", "disabled", port=8000)), (StepKind.START, own("new", command=command, port=8000))


@pytest.mark.parametrize(("command", "survivor"), [("serve", "new"), ("crash", "old")])
def test_a_change_pauses_its_routes_and_waits_for_the_gateways_requests(host, command, survivor):
    seen = []
    with host.files.usage_file("old").open() as usage:
        fcntl.flock(usage, fcntl.LOCK_SH)

        def finish_the_request():
            seen.append((paused(host), host.systemd.unit("old.service").state))
            fcntl.flock(usage, fcntl.LOCK_UN)

        host.clock.on_sleep = finish_the_request
        host.apply(*switch(command))

    assert seen[0] == ({"old": True, "new": True}, "active")
    assert paused(host) == {survivor: False}
    assert host.files.routes.stat().st_mode & 0o777 == 0o640


def test_a_change_that_is_killed_leaves_no_route_paused(host):
    def kill():
        host.clock.on_sleep = lambda: None
        raise Cut

    with host.files.usage_file("old").open() as usage:
        fcntl.flock(usage, fcntl.LOCK_SH)
        host.clock.on_sleep = kill
        with pytest.raises(Cut):
            host.apply(*switch())

    assert paused(host) == {"old": False}


def test_a_request_that_never_ends_delays_a_change_by_one_drain_timeout(host):
    began = host.clock.now
    with host.files.usage_file("old").open() as usage:
        fcntl.flock(usage, fcntl.LOCK_SH)

        assert host.apply(*switch()).outcome is Outcome.DONE

    assert 60 <= host.clock.now - began < 120


def test_what_a_trial_displaces_keeps_a_route_that_says_so_and_gives_up_the_names_that_they_share(host):
    def routes():
        table = read_document(host.files.routes, RouteTable)
        return {route.name: (route.aliases, route.kept_off is not None, route.paused) for route in table.routes}

    old = own("old", port=8000, aliases=("default", "mine"))
    host.apply((StepKind.UPDATE, old))
    steps = (StepKind.STOP, own("old", "disabled")), (StepKind.START, own("new", port=8000, aliases=("default",)))
    change = host.plan(*steps, trial=TrialTerms(service="new", duration_s=60))
    host.begin(change)
    host.run_change_unit()
    assert routes() == {"old": (("mine",), True, False), "new": (("default",), False, False)}
    end_trial(host.context, EndTrialRequest(change.id, "me"))
    assert routes() == {"old": (("default", "mine"), False, False)}
