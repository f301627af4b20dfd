"""Whole changes on a fake host: refusals, rollbacks, decisions, the lock, and the agent's own update."""

import stat
import subprocess
import sys
from dataclasses import replace

import pytest

from hostctl.agent.errors import Refused
from hostctl.agent.messages.change import Barrier, Decision, FollowRequest, Phase, StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.messages.service import ServiceSecrets
from hostctl.agent.state.install import units_call_this_agent
from hostctl.agent.transaction import report
from hostctl.agent.transaction.barriers import hear_from_controller, waiting_at
from hostctl.agent.transaction.change_log import ChangeLog
from hostctl.agent.transaction.follow import decide, follow
from hostctl.agent.transaction.lock import host_lock
from tests.unit.agent.fake_host import own

TO_B = [(StepKind.STOP, own("a", "disabled")), (StepKind.START, own("b"))]
TO_A_CRASH = [(StepKind.STOP, own("a", "disabled")), (StepKind.START, own("b", command="crash"))]
CANCEL = Failure("me interrupted it", FailureCode.CANCELLED)


@pytest.fixture
def host(fake_host):
    assert fake_host.apply((StepKind.START, own("a"))).outcome is Outcome.DONE
    return fake_host


def test_a_failed_start_is_data_in_the_result_and_the_event(host):
    result = host.apply(*TO_A_CRASH)

    (failure,) = result.failures
    assert (result.outcome, failure.code, failure.service) == (Outcome.ROLLED_BACK, FailureCode.EXITED, "b")
    assert failure.log_tail == ("loading the model", "out of patience")
    assert host.events()[-1]["failure"]["code"] == "exited"
    assert host.events()[-1]["error"].endswith("Its last lines:\n  | loading the model\n  | out of patience")
    assert host.running() == {"a": "serve"}


def test_a_rollback_that_fails_too_says_what_is_down(host):
    change = host.plan(*TO_A_CRASH)
    host.begin(change)
    (host.paths.root / "dev/nvidia-uvm").unlink()

    host.run_change_unit()

    result = host.result(change)
    assert (result.outcome, result.not_restored) == (Outcome.FAILED, ("a",))
    assert result.rollback_failures[0].code is FailureCode.GPU_UNAVAILABLE
    assert "THE ROLLBACK FAILED TOO, so a may be DOWN" in result.error


def test_a_stranger_on_the_card_refuses_the_change_before_anything_stops(host):
    host.spawn("training.service", mib=3000)
    invocation = host.systemd.unit("a.service").invocation

    result = host.apply(TO_B[0], (StepKind.START, own("b", declared_mib=22000)))

    assert (result.outcome, result.failures[0].code) == (Outcome.REFUSED, FailureCode.NO_ROOM)
    assert host.systemd.unit("a.service").invocation == invocation


def test_a_plan_from_before_the_last_commit_is_stale(host):
    change = host.plan(*TO_B)
    host.apply((StepKind.UPDATE, own("a", drain_timeout=1)))

    assert host.begin(change).failures[0].code is FailureCode.STALE


def test_a_unit_that_cannot_be_enabled_is_reported_and_the_change_stands(host):
    host.systemd.refuses_to_enable = True

    result = host.apply(*TO_B)

    assert (result.outcome, result.failures[0].code) == (Outcome.DONE, FailureCode.SYSTEMD)
    assert host.running() == {"b": "serve"}


def test_a_second_change_is_told_whose_the_first_is(host):
    host.begin(replace(host.plan(*TO_B), by="ada"))

    (failure,) = host.begin(host.plan(*TO_B)).failures

    assert failure.code is FailureCode.BUSY
    assert "deploy by ada" in failure.summary


def test_the_lock_can_be_waited_for_and_only_its_owner_can_open_it(host):
    host.paths.lock.chmod(0o644)
    with host_lock(host.context, "free-gpu", "ada"):
        began = host.clock.now
        with pytest.raises(Refused, match="free-gpu by ada"), host_lock(host.context, "activate", "me", wait_s=30):
            pass
        assert host.clock.now - began >= 30
    assert stat.S_IMODE(host.paths.lock.stat().st_mode) == 0o600


def test_a_stray_file_among_the_secrets_blocks_nothing_and_stays(host):
    def with_key(folder):
        step = host.make_step(StepKind.RESTART, own("a", secrets=folder), new_secrets=folder)
        return host.apply(step, secrets={"a": ServiceSecrets({}, f"key-of-{folder}")})

    with_key("a.1")
    (host.paths.secrets / "backup.tar").touch()

    assert with_key("a.2").outcome is Outcome.DONE
    assert sorted(path.name for path in host.paths.secrets.iterdir()) == ["a.2", "backup.tar"]


def test_a_failed_clean_up_is_a_warning_and_frees_the_host(host, monkeypatch):
    def fail(*arguments):
        raise PermissionError("immutable")

    monkeypatch.setattr(report, "prune_secrets", fail)

    result = host.apply(*TO_B)

    assert (result.outcome, result.warnings) == (Outcome.DONE, ("old files could not be removed: immutable",))
    assert not host.paths.journal.exists()


def test_a_change_with_no_steps_moves_every_unit_to_the_new_agent_and_restarts_nothing(host):
    invocation = host.systemd.unit("a.service").invocation
    (old_copy := host.paths.agents / "node-0123").mkdir()
    host.use_agent("second")
    assert not units_call_this_agent(host.paths)

    assert host.apply().outcome is Outcome.DONE

    assert units_call_this_agent(host.paths)
    assert host.systemd.unit("a.service").invocation == invocation
    (host.paths.agent_link / "__main__.py").write_text("import sys; print('second', *sys.argv[1:])")
    assert subprocess.check_output([sys.executable, "-I", old_copy, "guard", "a"], text=True) == "second guard a\n"


def run_together(host, decision=None):
    """Run a switch as one of several hosts, under a controller that opens each barrier and then decides."""
    change = host.plan(*TO_B, decision_timeout_s=60)
    log = ChangeLog(host.context, change.id)
    seen = {}

    def control():
        hear_from_controller(host.context, log)
        if barrier := waiting_at(log):
            seen[barrier] = host.running()
            hear_from_controller(host.context, log, [barrier])
        elif decision and any(entry.stage == "await-decision" for entry in log.entries()):
            decide(host.context, replace(decision, id=change.id))

    host.begin(change)
    host.clock.on_sleep = control
    host.run_change_unit()
    return host.result(change), seen


def test_hosts_that_change_together_wait_at_each_barrier_and_commit_when_told(host):
    result, seen = run_together(host, Decision(""))

    assert seen == {Barrier.DRAINED: {"a": "serve"}, Barrier.STOPPED: {}}
    assert (result.outcome, host.running()) == (Outcome.DONE, {"b": "serve"})


@pytest.mark.parametrize(("decision", "code"), [(Decision("", CANCEL), "cancelled"), (None, "cut-off")])
def test_without_a_decision_to_commit_they_roll_back(host, decision, code):
    result, seen = run_together(host, decision)

    assert seen[Barrier.UNDONE] == {}
    assert (result.outcome, result.failures[0].code, host.running()) == (Outcome.ROLLED_BACK, code, {"a": "serve"})


def test_a_host_whose_controller_never_opens_the_first_barrier_stops_nothing(host):
    invocation = host.systemd.unit("a.service").invocation
    change = host.plan(*TO_B, decision_timeout_s=60)
    host.begin(change)

    host.run_change_unit()

    assert host.result(change).outcome is Outcome.ROLLED_BACK
    assert host.systemd.unit("a.service").invocation == invocation


@pytest.mark.parametrize(
    ("first", "second", "outcome"), [(None, CANCEL, Outcome.DONE), (CANCEL, None, Outcome.ROLLED_BACK)]
)
def test_the_first_decision_stands(host, first, second, outcome):
    change = host.plan(*TO_B)
    host.begin(change)

    decide(host.context, Decision(change.id, first))
    decide(host.context, Decision(change.id, second))
    host.run_change_unit()

    assert host.result(change).outcome is outcome


def test_a_change_that_is_cancelled_first_never_begins(host):
    change = host.plan(*TO_B)
    assert follow(host.context, FollowRequest(id=change.id)).phase is Phase.NEVER_BEGAN

    decide(host.context, Decision(change.id, CANCEL))

    assert host.begin(change).failures == (CANCEL,)
    assert host.running() == {"a": "serve"}
