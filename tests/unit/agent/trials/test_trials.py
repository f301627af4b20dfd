"""Trials on a simulated host: beginning, ending and keeping one, and each of those cut at any point."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from hostctl.agent.errors import Refused
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.failure import FailureCode
from hostctl.agent.messages.holds import Hold, Workload
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import ServiceSecrets
from hostctl.agent.messages.trials import TRY, EndTrialRequest, TrialTerms, describe_time
from hostctl.agent.monitor import trials as duty
from hostctl.agent.monitor.healing import heal_services
from hostctl.agent.services.helper import wake
from hostctl.agent.services.observe import observe_services
from hostctl.agent.state.generations import read_generations
from hostctl.agent.state.holds import read_holds, save_hold
from hostctl.agent.state.store import read_committed, read_lasting
from hostctl.agent.state.trials import read_trials, trials_in_force
from hostctl.agent.transaction.run import change_command
from hostctl.agent.trials.end import end_trial, end_trials_command
from tests.unit.agent.fake_host import Cut, hand_written, own

START, STOP, UPDATE = StepKind.START, StepKind.STOP, StepKind.UPDATE
HOUR = 3600
OLD = {"old": "serve"}
NEW = {"new": "serve more"}
NEW_RECORD = own("new", command="serve more")


@pytest.fixture
def host(fake_host, monkeypatch):
    """It runs `old`. Its time of day follows its simulated clock, and what the monitor hands on is done at once."""
    monkeypatch.setattr(fake_host.clock, "time", lambda: 1.8e9 + fake_host.clock.now)
    monkeypatch.setattr(duty, "run_in_background", lambda context, *_: end_trials_command(context, []))
    fake_host.apply((START, own("old")))
    return fake_host


def plan_trial(host, record=NEW_RECORD):
    change = host.plan(
        (STOP, own("old", "disabled")), (START, record), trial=TrialTerms(service="new", duration_s=HOUR)
    )
    return replace(change, action=TRY)


def plan_keeping(host):
    (trial,) = trials_in_force(host.paths)
    return host.plan((STOP, own("old", "disabled")), (UPDATE, trial.record), keeps_trial=trial.id)


def carry_out(host, change, secrets=None):
    if refusal := host.begin(change, secrets):
        return refusal
    host.run_change_unit()
    return host.result(change)


def ends(host):
    """Return what the history says of each end, with those that were recorded twice merged."""
    events = {event["id"]: event for event in host.events() if event.get("step") == "end"}
    return [(event["service"], event["changes"][0], event["running"]) for event in events.values()]


def assert_no_trace(host):
    assert host.running() == OLD
    assert read_trials(host.paths) == []
    assert list(read_committed(host.paths).services) == ["old"]
    assert read_committed(host.paths).services["old"].enabled
    assert [*host.paths.root.rglob("new.service"), *host.paths.root.rglob("new.service.*/*")] == []
    assert read_generations(host.paths, "new") == []
    assert len(read_generations(host.paths, "old")) == 1


def cuts(host, tmp_path_factory, act):
    """Yield after `act` has been cut at each of its steps in turn, each time from the host as it is now."""
    if host.paths.reserve.exists():
        host.paths.reserve.write_bytes(b"")
    restore = host.snapshot(tmp_path_factory.mktemp("cut") / "snapshot")
    for place in count():
        restore()
        host.steps.clear()
        host.cut_at = place
        with suppress(Cut):
            act()
        if host.cut_at is not None:
            assert place > 10
            return
        yield


def test_the_monitor_leaves_a_trial_alone_until_its_time_is_up(host):
    assert carry_out(host, plan_trial(host)).outcome is Outcome.DONE
    host.clock.now += HOUR - 60
    heal_services(host.context)
    duty.watch_trials(host.context)
    host.systemd.start("old.service")
    assert host.running() == NEW
    assert [event for event in host.events() if event["action"] == "down"] == []

    states = observe_services(host.context, [own("old")], {})
    assert states["old"].displaced_by == "new"
    assert states["new"].remarks == (f"on trial until {describe_time(states['new'].until)} (1 min left)",)

    host.clock.now += 60
    duty.watch_trials(host.context)
    assert_no_trace(host)
    assert ends(host) == [("old", "the trial of new is over", True), ("new", "the trial's time was up", False)]


def test_a_boot_ends_a_trial_before_the_monitor_has_run(host):
    carry_out(host, plan_trial(host))
    host.boot()
    assert host.running() == OLD
    duty.watch_trials(host.context)
    assert_no_trace(host)
    assert ("new", "a reboot ended the trial", False) in ends(host)


def test_a_trial_that_fails_its_proof_is_rolled_back(host):
    assert carry_out(host, plan_trial(host, own("new", command="crash"))).outcome is Outcome.ROLLED_BACK
    assert host.running() == OLD
    assert read_trials(host.paths) == []


def test_another_change_commits_nothing_of_a_trial_and_may_not_disturb_it(host):
    secrets = {"new": ServiceSecrets({}, "key")}
    change = plan_trial(host, replace(NEW_RECORD, secrets="new.1"))
    steps = (change.steps[0], replace(change.steps[1], new_secrets="new.1"))
    carry_out(host, replace(change, steps=steps), secrets)

    for step in [(START, own("old")), (STOP, own("new", "disabled")), (START, own("third"))]:
        assert host.apply(step).failures[0].code is FailureCode.BUSY
    assert host.apply((StepKind.INSTALL, own("third", "disabled"))).outcome is Outcome.DONE
    assert host.running() == NEW
    assert {name: each.enabled for name, each in read_lasting(host.paths).services.items()} == {
        "old": True,
        "third": False,
    }
    assert (host.paths.secrets / "new.1").exists()

    end_trial(host.context, EndTrialRequest(change.id, "me"))
    assert host.running() == OLD
    assert not (host.paths.secrets / "new.1").exists()


def test_a_trial_idles_an_on_demand_neighbour_and_no_request_wakes_it(host):
    host.apply((STOP, own("old", "disabled")), (START, own("lazy", on_demand=True)))
    change = host.plan((START, NEW_RECORD), trial=TrialTerms(service="new", duration_s=HOUR, idled=("lazy",)))
    carry_out(host, change)
    with pytest.raises(Refused, match="the trial of new has its place"):
        wake(host.context, "lazy", "me")
    assert host.running() == NEW

    end_trial(host.context, EndTrialRequest(change.id, "me"))
    wake(host.context, "lazy", "me")
    assert host.running() == {"lazy": "serve"}


def test_a_hold_that_stopped_a_trial_gets_what_the_trial_displaced(host):
    change = plan_trial(host)
    carry_out(host, change)
    host.systemd.stop("new.service")
    save_hold(
        host.paths, Hold("rtx", None, "me", "now", None, (Workload(name="new.service", label="", service="new"),))
    )
    states = observe_services(host.context, [own("new", "disabled")], read_holds(host.paths))
    assert states["new"].actual == "held"
    assert end_trial(host.context, EndTrialRequest(change.id, "me")).failures == ()
    assert host.running() == {}
    assert [workload.service for workload in read_holds(host.paths)["rtx"].workloads] == ["old"]


def test_a_service_that_does_not_come_back_is_reported_and_the_trial_ends_all_the_same(host):
    change = plan_trial(host)
    carry_out(host, change)
    unit = host.paths.unit_file("old")
    unit.write_text(unit.read_text().replace("ExecStart=serve", "ExecStart=crash"))
    (failure,) = end_trial(host.context, EndTrialRequest(change.id, "me")).failures
    assert failure.service == "old"
    assert read_trials(host.paths) == []
    assert host.systemd.unit("hostctl-wanted@old.target").state == "active"


def test_a_hand_written_unit_that_was_never_deployed_is_kept_off_and_brought_back(fake_host):
    fake_host.write_by_hand("mine")
    steps = (STOP, hand_written("mine", "disabled")), (START, NEW_RECORD)
    change = fake_host.plan(*steps, trial=TrialTerms(service="new", duration_s=HOUR))
    carry_out(fake_host, change)
    fake_host.systemd.start("mine.service")
    assert fake_host.running() == NEW
    assert end_trial(fake_host.context, EndTrialRequest(change.id, "me")).failures == ()
    assert fake_host.running() == {"mine": "mine"}
    assert "mine.service" in fake_host.systemd.enabled()


def test_a_trial_that_has_ended_cannot_be_kept(host):
    carry_out(host, plan_trial(host))
    keeping = plan_keeping(host)
    host.boot()
    assert carry_out(host, keeping).failures[0].code is FailureCode.STALE


FAULTS = ["kill", "power cut"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", FAULTS)
def test_a_beginning_that_is_cut_leaves_the_old_service_or_a_trial_that_ends(host, tmp_path_factory, fault):
    host.begin(plan_trial(host))
    began = []
    for _ in cuts(host, tmp_path_factory, lambda: change_command(host.context, [])):
        if fault == "kill":
            host.end_change_unit()
        else:
            host.boot()
            host.end_change_unit()
        began.append(bool(read_trials(host.paths)))
        assert host.running() == (NEW if began[-1] and fault == "kill" else OLD)
        host.clock.now += 2 * HOUR
        duty.watch_trials(host.context)
        assert_no_trace(host)
    assert began == sorted(began)
    assert set(began) == {False, True}


@pytest.mark.parametrize("fault", ["kill", pytest.param("power cut", marks=pytest.mark.exhaustive)])
def test_an_end_that_is_cut_is_finished_by_the_monitor(host, tmp_path_factory, fault):
    change = plan_trial(host)
    carry_out(host, change)
    for _ in cuts(host, tmp_path_factory, lambda: end_trial(host.context, EndTrialRequest(change.id, "me"))):
        if fault == "power cut":
            host.boot()
        duty.watch_trials(host.context)
        if trials_in_force(host.paths):
            assert host.running() == NEW, "the end had not begun"
        else:
            assert_no_trace(host)
            assert len(ends(host)) == 2


@pytest.mark.exhaustive
@pytest.mark.parametrize("fault", FAULTS)
def test_keeping_restarts_nothing_and_a_cut_leaves_it_kept_or_on_trial(host, tmp_path_factory, fault):
    carry_out(host, plan_trial(host))
    pid = host.systemd.unit("new.service").pid
    keeping = plan_keeping(host)
    host.begin(keeping)
    kept = []
    for _ in cuts(host, tmp_path_factory, lambda: change_command(host.context, [])):
        if fault == "kill":
            host.end_change_unit()
            assert host.systemd.unit("new.service").pid == pid
            assert "new.service" in host.systemd.loaded
        kept.append(read_lasting(host.paths).change == keeping.id)
        host.boot()
        for unit in host.systemd.queued_starts:
            host.systemd.start(unit)
        host.end_change_unit()
        duty.watch_trials(host.context)
        if kept[-1]:
            assert host.running() == NEW
            assert [each.change for each in read_generations(host.paths, "new")] == [keeping.id]
            assert [each.record.enabled for each in read_generations(host.paths, "old")] == [True, False]
            assert ends(host) == []
        else:
            assert_no_trace(host)
    assert kept == sorted(kept)
    assert set(kept) == {False, True}
