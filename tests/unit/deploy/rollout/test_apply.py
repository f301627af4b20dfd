"""A rollout against fake hosts: its barriers, its one decision, lost links, and signals at each point."""

import itertools
import os
import signal
import threading

import pytest

from hostctl.agent.messages.change import Change
from hostctl.agent.messages.outcome import Outcome
from hostctl.deploy.rollout import apply, driver, results
from hostctl.errors import Exit, HostctlError
from hostctl.inventory.model.fleet import Fleet, Host
from hostctl.inventory.model.host_settings import Connection
from hostctl.transport.errors import Unreachable
from tests.lab.waiting import wait_until
from tests.unit.deploy.rollout.fake_hosts import FakeTransport

LOST = Unreachable("unreachable: no route to host")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(driver, "RETRY_EVERY_S", 0.001)
    monkeypatch.setattr(driver, "RETRY_FOR_S", 0.3)
    monkeypatch.setattr(driver, "PAUSE_S", 0.01)
    # A test run that was started in the background ignores Ctrl-C.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


class Rollout:
    """The hosts a and b change together, and any other alone."""

    def __init__(self, **hosts):
        self.transport = FakeTransport(**hosts)
        self.hosts = self.transport.hosts
        self.said = []
        self.heard_ctrl_c = threading.Event()

    def run(self, unprepared=None):
        fleet = Fleet(hosts={name: Host(name=name, connection=Connection(address=name)) for name in self.hosts})
        common = {"id": "c1", "action": "deploy", "by": "ann", "commit_number": 0, "enabled": (), "steps": ()}
        changes = {name: Change(**common, decision_timeout_s=60 if name in ("a", "b") else None) for name in self.hosts}
        self.results = apply.change_hosts(self.transport, fleet, changes, unprepared or {}, self.say)
        return {name: result.outcome for name, result in self.results.items()}

    def say(self, line):
        self.said.append(line)
        if line.startswith("Interrupted"):
            self.heard_ctrl_c.set()

    def press_ctrl_c(self):
        os.kill(os.getpid(), signal.SIGINT)
        assert self.heard_ctrl_c.wait(10)


def losing(name, *calls, times=None):
    """A hook that cuts one host's link at these calls, always or the first few times."""
    counter = itertools.count()

    def hook(host, call):
        if host.name == name and call in calls and (times is None or next(counter) < times):
            raise LOST

    return hook


def test_hosts_that_change_together_keep_in_step_and_commit():
    rollout = Rollout(a={}, b={})

    assert rollout.run() == {"a": Outcome.DONE, "b": Outcome.DONE}
    assert rollout.transport.log == ["stopped", "stopped", "started", "started"]
    assert sorted(rollout.said) == ["a: started", "a: stopped", "b: started", "b: stopped"]


def test_one_failure_rolls_its_group_back_in_step_and_leaves_other_hosts_alone():
    rollout = Rollout(a={}, b={"crashes": True})
    rollout.hosts["a"].loaded = False
    rollout.hosts |= FakeTransport(alone={}).hosts

    assert rollout.run() == {"a": Outcome.ROLLED_BACK, "b": Outcome.ROLLED_BACK, "alone": Outcome.DONE}
    assert rollout.transport.log[-3:] == ["undone", "restored", "restored"]
    assert rollout.results["a"].message == "rolled back: it changes together with b, where chat: its process exited"
    assert rollout.hosts["alone"].decisions == []


def test_a_proved_rank_that_dies_while_another_loads_rolls_both_back():
    rollout = Rollout(a={}, b={})
    rollout.hosts["a"].loaded = False

    def die_once_proved(host, call):
        if host.name == "b" and "started" in host.lines:
            host.crashes = True

    rollout.transport.after = die_once_proved

    assert set(rollout.run().values()) == {Outcome.ROLLED_BACK}


@pytest.mark.parametrize(
    ("fault", "cause"), [({"refuses": True}, "where the disk is full"), ({"version": "2"}, "b/chat has 2")]
)
def test_nothing_stops_after_a_rehearsal_that_fails_and_each_host_records_it(fault, cause):
    rollout = Rollout(a={}, b=fault)

    assert set(rollout.run().values()) == {Outcome.REFUSED}
    assert rollout.transport.log == []
    assert cause in rollout.hosts["a"].result.error


def test_nothing_stops_if_a_host_of_the_group_could_not_be_prepared():
    rollout = Rollout(a={}, b={})

    outcomes = rollout.run({"b": results.not_begun(HostctlError("the download failed"))})

    assert outcomes == {"a": Outcome.REFUSED, "b": Outcome.FAILED}
    assert rollout.transport.log == []


def test_a_host_that_is_lost_at_its_rehearsal_is_known_to_be_unchanged():
    rollout = Rollout(a={}, b={})
    rollout.transport.before = losing("b", "rehearse", "decide")

    assert rollout.run() == {"a": Outcome.REFUSED, "b": Outcome.FAILED}
    assert rollout.results["b"].never_began
    assert rollout.transport.log == []


@pytest.mark.parametrize(
    ("side", "call"), [("after", "begin"), *itertools.product(("before", "after"), ("follow", "decide"))]
)
def test_a_link_that_comes_back_changes_nothing_and_repeats_no_line(side, call):
    rollout = Rollout(a={}, b={})
    setattr(rollout.transport, side, losing("b", call, times=3))

    assert set(rollout.run().values()) == {Outcome.DONE}
    assert len(rollout.said) == len(set(rollout.said)) == 4


def test_a_begin_that_was_lost_on_its_way_can_no_longer_begin():
    rollout = Rollout(alone={})
    rollout.transport.before = losing("alone", "begin")

    assert rollout.run() == {"alone": Outcome.FAILED}
    assert rollout.results["alone"].message == f"nothing was changed: {LOST}"
    assert rollout.hosts["alone"].cancel


def test_a_host_that_changes_alone_is_not_cancelled_by_a_lost_link():
    rollout = Rollout(alone={})
    rollout.transport.before = losing("alone", "follow")

    assert rollout.run() == {"alone": None}
    assert rollout.results["alone"].exit_code is Exit.UNKNOWN
    assert rollout.hosts["alone"].decisions == []


def test_no_commit_is_decided_while_a_proved_host_is_out_of_reach():
    rollout = Rollout(a={}, b={})
    rollout.hosts["a"].loaded = False
    failed_calls = itertools.count()

    def lose_b_and_then_load_a(host, call):
        if host.name == "b" and "started" in host.lines:
            rollout.hosts["a"].loaded = next(failed_calls) > 0
            raise LOST

    rollout.transport.before = lose_b_and_then_load_a

    assert rollout.run() == {"a": Outcome.ROLLED_BACK, "b": None}
    assert "together with b, where the link was lost" in rollout.results["a"].message


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("call_number", range(5))
def test_ctrl_c_at_any_call_gives_all_hosts_one_decision(side, call_number):
    rollout = Rollout(a={}, b={})
    counter = itertools.count()

    def interrupt(host, call):
        if host.name == "b" and call != "decide" and next(counter) == call_number:
            rollout.press_ctrl_c()

    setattr(rollout.transport, side, interrupt)

    committed = {outcome is Outcome.DONE for outcome in rollout.run().values()}

    assert rollout.heard_ctrl_c.is_set()
    assert len(committed) == 1
    assert len({decision for host in rollout.hosts.values() for decision in host.decisions}) == 1
    for result in rollout.results.values():
        assert result.succeeded or result.message.endswith("ann interrupted it")


def test_ctrl_c_reaches_a_host_whose_begin_has_not_returned():
    rollout = Rollout(alone={})

    def check_slowly(host, call):
        if call == "begin":
            rollout.press_ctrl_c()
            wait_until(lambda: host.cancel)

    rollout.transport.before = check_slowly

    assert rollout.run() == {"alone": Outcome.REFUSED}
    assert rollout.transport.log == []


@pytest.mark.parametrize("then", [None, signal.SIGINT, signal.SIGTERM])
def test_no_signal_splits_a_commit_that_has_reached_only_one_host(then):
    rollout = Rollout(a={}, b={})
    attempts = itertools.count()
    decisions_at_exit = []

    def interrupt_between_the_commits(host, call):
        if (host.name, call) != ("b", "decide"):
            return
        attempt = next(attempts)
        if attempt == 0:
            wait_until(lambda: rollout.hosts["a"].decisions)
            rollout.press_ctrl_c()
            if then:
                os.kill(os.getpid(), then)
        if attempt < 100:
            raise LOST

    rollout.transport.before = interrupt_between_the_commits
    previous = signal.signal(signal.SIGTERM, lambda *_: decisions_at_exit.extend(rollout.hosts["b"].decisions))
    try:
        rollout.run()
    finally:
        signal.signal(signal.SIGTERM, previous)

    assert [[decision.cancel for decision in host.decisions] for host in rollout.hosts.values()] == [[None], [None]]
    assert any("the decision to commit has been made" in line for line in rollout.said)
    assert len(decisions_at_exit) == (1 if then is signal.SIGTERM else 0)


def test_a_second_ctrl_c_leaves_a_host_that_has_the_cancellation():
    rollout = Rollout(alone={})
    released = threading.Event()

    def hang(host, call):
        if call == "follow" and not released.is_set():
            rollout.press_ctrl_c()
            os.kill(os.getpid(), signal.SIGINT)
            released.wait()

    rollout.transport.before = hang

    assert rollout.run() == {"alone": None}
    released.set()
    assert rollout.hosts["alone"].cancel.summary == "ann interrupted it"


def test_a_bug_in_one_hosts_thread_keeps_no_other_waiting():
    rollout = Rollout(a={}, b={})
    a_has_begun = threading.Event()

    def break_b(host, call):
        if (host.name, call) == ("a", "follow"):
            a_has_begun.set()
        if (host.name, call) == ("b", "follow"):
            a_has_begun.wait()
            raise KeyError("phase")

    rollout.transport.before = break_b

    assert rollout.run() == {"a": Outcome.ROLLED_BACK, "b": None}
    assert "stopped" not in rollout.transport.log
