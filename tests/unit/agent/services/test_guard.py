"""The guard and `activate`, on a fake host."""

import pytest

from hostctl.agent.errors import AgentError, Refused
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.failure import FailureCode
from hostctl.agent.messages.holds import Hold
from hostctl.agent.services.activate import activate
from hostctl.agent.services.guard import LONGEST_WAIT_S, REFUSAL_STATUS, guard_command
from hostctl.agent.state.holds import save_hold
from hostctl.agent.state.start_status import last_start
from hostctl.agent.state.store import write_candidates
from tests.unit.agent.fake_host import own


@pytest.fixture
def host(fake_host):
    """It has `a`, which is enabled and has been stopped by hand, and the disabled `b`."""
    fake_host.apply((StepKind.START, own("a")), (StepKind.INSTALL, own("b", "disabled")))
    fake_host.systemd.stop("a.service")
    return fake_host


def guard(host, name, *options):
    status = guard_command(host.context, [name, *options])
    start = last_start(host.paths, name)
    return status, start.failure.code if start and start.failure else None


def test_a_free_card_lets_it_start_and_is_pinned(host):
    host.paths.device_variables("a").unlink()

    assert guard(host, "a") == (0, None)
    assert "CUDA_VISIBLE_DEVICES=GPU-1\n" in host.paths.device_variables("a").read_text()


@pytest.mark.parametrize(("gpu", "pci"), [("rtx", None), ("its-old-name", "0000:01:00.0")])
def test_a_hold_refuses_it_by_name_or_by_address(host, gpu, pci):
    save_hold(host.paths, Hold(gpu, pci, "ada", "2026-01-01T00:00:00Z", "training"))

    assert guard(host, "a") == (REFUSAL_STATUS, FailureCode.HELD)
    assert "training" in last_start(host.paths, "a").message


def test_a_hold_that_cannot_be_read_is_not_taken_for_none(host):
    host.paths.holds.mkdir()
    (host.paths.holds / "rtx.json").write_text("{")

    assert guard(host, "a")[0] == 1


def test_a_disabled_service_is_kept_off_a_card_that_was_given_to_another(host):
    assert guard(host, "b") == (REFUSAL_STATUS, FailureCode.DISPLACED)


def test_a_candidate_is_held_to_the_change_and_not_to_the_last_commit(host):
    write_candidates(host.paths, {"a": own("a", "disabled"), "b": own("b")})

    assert guard(host, "b") == (0, None)
    assert guard(host, "a") == (REFUSAL_STATUS, FailureCode.DISPLACED)


@pytest.mark.parametrize(("mib", "verdict"), [(3000, (0, None)), (5000, (REFUSAL_STATUS, FailureCode.NO_ROOM))])
def test_a_stranger_refuses_it_only_for_want_of_room(host, mib, verdict):
    host.spawn("training.service", mib=mib)

    assert guard(host, "a") == verdict


def test_it_waits_for_a_late_driver(host):
    host.driver_problem = "the module is not loaded"
    comes_at = host.clock.now + 60

    def load_the_driver():
        if host.clock.now >= comes_at:
            host.driver_problem = None

    host.clock.on_sleep = load_the_driver

    assert guard(host, "a")[0] == 0
    assert host.clock.now == comes_at


@pytest.mark.parametrize("late", ["driver", "mount"])
def test_what_never_comes_is_a_failure_and_not_a_refusal(host, late):
    if late == "driver":
        host.driver_problem = "the module is not loaded"
    else:
        write_candidates(host.paths, {"a": own("a", mounts=(str(host.paths.root / "nas"),))})
    began = host.clock.now

    assert guard(host, "a") == (1, FailureCode.GPU_UNAVAILABLE if late == "driver" else FailureCode.NOT_MOUNTED)
    assert host.clock.now - began == LONGEST_WAIT_S


def test_without_a_record_only_a_hand_written_unit_may_start(host):
    assert guard(host, "lost") == (1, FailureCode.NO_RECORD)
    assert guard(host, "lost", "hand-written") == (0, None)


def test_activate_starts_and_proves_what_was_committed(host):
    said = []

    activate(host.context, "a", action="activate", by="me", say=said.append)

    assert host.running() == {"a": "serve"}
    assert said[-1].startswith("a: proved in")


def test_activate_gives_the_guards_reason(host):
    host.spawn("training.service", mib=5000)

    with pytest.raises(AgentError) as raised:
        activate(host.context, "a", action="activate", by="me", say=print)

    assert raised.value.failures[0].code is FailureCode.NO_ROOM


def test_activate_waits_for_a_change_and_then_obeys_it(host):
    host.begin(host.plan((StepKind.STOP, own("a", "disabled")), (StepKind.START, own("b"))))

    def let_the_change_run():
        host.clock.on_sleep = lambda: None
        host.run_change_unit()

    host.clock.on_sleep = let_the_change_run

    with pytest.raises(Refused, match="not enabled"):
        activate(host.context, "a", action="activate", by="me", say=print)
    assert host.running() == {"b": "serve"}
