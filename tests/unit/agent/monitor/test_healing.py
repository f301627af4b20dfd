"""The whole monitor, on the simulated host."""

import json
import threading
from dataclasses import replace
from itertools import pairwise

import pytest

from hostctl.agent.errors import Unknown
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.failure import Failure, FailureCode
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.service import Receiver
from hostctl.agent.monitor.hangs import Sample
from hostctl.agent.monitor.healing import heal_services
from hostctl.agent.services.observe import observe_services
from hostctl.agent.state.holds import hold_path, save_hold
from hostctl.agent.state.notify import store_receiver, waiting_messages
from hostctl.agent.state.start_status import StartOutcome, StartStatus, announce_start, last_start
from hostctl.agent.state.watches import read_watches
from hostctl.agent.transaction.lock import host_lock
from tests.unit.agent.fake_host import hand_written, own


@pytest.fixture
def chat(host):
    record = own("chat")
    host.apply((StepKind.START, record))
    store_receiver(host.paths, Receiver(host="box", url=None, command=("true",), format="text"))
    return record


def rounds(host, count):
    """Let the monitor run, and return how many starts it asked for."""
    starts = 0
    for _ in range(count):
        host.clock.now += 15
        host.systemd.queued_starts = []
        heal_services(host.context)
        for unit in host.systemd.queued_starts:
            starts += 1
            host.systemd.start(unit)
    return starts


def messages(host):
    return [json.loads(file.read_text())["event"] for file in waiting_messages(host.paths)]


def news(host):
    return [(event["action"], event.get("running")) for event in host.events() if event["by"] == "hostctl"]


def remarks(host, record):
    return " ".join(observe_services(host.context, [record], {})[record.name].remarks)


def test_it_comes_back_when_a_foreign_holder_has_left_and_an_outage_spans_a_boot(host, chat):
    host.systemd.crash("chat.service")
    stranger = host.spawn("training.service")
    assert 3 <= rounds(host, 20) <= 7
    assert "training.service" in remarks(host, chat)
    assert "try again" in remarks(host, chat)
    host.boot()
    rounds(host, 3)

    host.kill(stranger)
    assert "training.service" not in remarks(host, chat)
    rounds(host, 5)

    assert host.running() == {"chat": "serve"}
    assert messages(host) == ["down"]
    assert rounds(host, 5) == 0
    assert messages(host) == ["down", "recovered"]
    assert news(host) == [("down", False), ("boot", None), ("recovered", True)]


def test_a_stop_by_hand_lasts_even_if_it_was_down_already_and_sends_nothing(host, chat):
    host.systemd.crash("chat.service")
    host.systemd.systemctl("stop", "chat.service")

    assert rounds(host, 5) == 0

    assert (messages(host), news(host)) == ([], [("down", False)])
    assert "stopped on purpose" in remarks(host, chat)


def test_a_hold_is_respected(host, chat):
    save_hold(host.paths, Hold("rtx", None, "me", "now", None))
    host.boot()
    assert (rounds(host, 5), messages(host)) == (0, [])

    hold_path(host.paths, "rtx").unlink()

    assert rounds(host, 1) == 1


def test_a_change_keeps_off_only_its_own_services_and_the_lock_none(host, chat):
    host.systemd.crash("chat.service")
    with host_lock(host.context, "restore-gpu", "me"):
        assert rounds(host, 1) == 1
    host.systemd.crash("chat.service")
    assert host.begin(host.plan((StepKind.INSTALL, own("other", "disabled")))) is None
    assert rounds(host, 2) == 1
    host.run_change_unit()

    host.systemd.crash("chat.service")
    assert host.begin(host.plan((StepKind.START, chat))) is None
    assert rounds(host, 9) == 0


def test_a_service_that_a_failed_change_leaves_down_is_healed(host, chat):
    host.systemd.crash("chat.service")
    host.apply((StepKind.START, own("chat", command="crash")))

    rounds(host, 1)

    assert host.running() == {"chat": "serve"}


def test_a_hand_written_unit_is_healed(host):
    host.write_by_hand("mine")
    host.apply((StepKind.UPDATE, hand_written("mine")))
    host.systemd.crash("mine.service")

    rounds(host, 1)

    assert host.running() == {"mine": "mine"}


def test_a_history_that_cannot_be_written_stops_neither_healing_nor_the_message(host, chat):
    host.paths.events.unlink()
    host.paths.events.mkdir()
    host.systemd.crash("chat.service")
    stranger = host.spawn("training.service")
    rounds(host, 3)
    host.kill(stranger)

    rounds(host, 5)

    assert (host.running(), messages(host)[0]) == ({"chat": "serve"}, "down")


def test_systemd_restarts_at_once_only_the_first_time_or_after_a_steady_run(host, chat):
    for steady_s, expected in [(0, ["chat"]), (400, ["chat"]), (0, [])]:
        host.clock.now += steady_s
        host.systemd.crash("chat.service")
        host.systemd.start("chat.service", automatic=True)
        assert list(host.running()) == expected
    assert "keeps crashing" in remarks(host, chat)


def test_the_engines_error_is_found_behind_the_help_that_follows_it(host, chat, monkeypatch):
    help_text = "".join(f"about {letter}\n" for letter in "abcdefghijklmnopqrstuvwxyz")
    printed = f"error: failed to open file 't.jinja'\n{help_text}main: exiting due to model loading error\n"
    monkeypatch.setattr(host.systemd, "output_since", lambda *_: printed)
    for _ in range(2):
        host.systemd.crash("chat.service")
        host.systemd.start("chat.service", automatic=True)

    assert "It printed: error: failed to open file 't.jinja'" in remarks(host, chat)


def test_a_model_that_has_gone_is_named_as_the_cause(host, tmp_path):
    model = tmp_path / "weights.bin"
    model.touch()
    record = replace(own("chat"), files=(str(model),))
    host.apply((StepKind.START, record))
    host.systemd.crash("chat.service")
    failure = Failure("its process exited", FailureCode.EXITED)
    announce_start(host.paths, "chat", StartStatus(StartOutcome.FAILED, failure.message, failure, began=1.0))
    assert "its process exited" in remarks(host, record)

    model.unlink()

    assert f"{model} does not exist" in remarks(host, record)


@pytest.mark.parametrize("hangs", [False, True])
def test_the_owner_is_told_even_if_the_cause_cannot_be_read(host, chat, monkeypatch, hangs):
    test_has_ended = threading.Event()

    def why_down(context, record):
        if hangs:
            test_has_ended.wait(5)
            return
        raise Unknown("`journalctl --sync` did not answer within 10 s")

    monkeypatch.setattr("hostctl.agent.monitor.news.why_down", why_down)
    monkeypatch.setattr("hostctl.agent.monitor.news._CAUSE_TIMEOUT_S", 0.05)
    host.systemd.crash("chat.service")
    host.spawn("training.service")

    rounds(host, 4)
    test_has_ended.set()

    assert (messages(host), news(host)) == (["down"], [("down", False)])


def test_a_long_load_from_before_the_outage_delays_no_start(host, chat):
    announce_start(host.paths, "chat", replace(last_start(host.paths, "chat"), load_s=600))
    host.systemd.crash("chat.service")

    assert rounds(host, 1) == 1


def test_cheap_retries_do_not_lengthen_the_wait_after_a_long_load(host, chat):
    host.systemd.crash("chat.service")
    stranger = host.spawn("training.service")
    assert rounds(host, 20) >= 3
    host.kill(stranger)
    while not rounds(host, 1):
        pass

    waits = []
    for _ in range(2):
        host.systemd.crash("chat.service")
        now = host.clock.monotonic()
        failed = StartStatus(StartOutcome.FAILED, "no", Failure("no"), at=now, began=now - 90, load_s=90)
        announce_start(host.paths, "chat", failed)
        rounds(host, 1)
        waits.append(read_watches(host.paths)["chat"].retry_at - host.clock.monotonic())
        while not rounds(host, 1):
            pass

    assert waits == pytest.approx([90, 180], abs=1)


def test_a_model_that_hangs_after_each_load_is_restarted_at_once_and_then_ever_later(host, monkeypatch):
    chat = own("chat", watchdog=15)
    host.apply((StepKind.START, chat))
    monkeypatch.setattr("hostctl.agent.monitor.examine.take_sample", lambda *_, **__: Sample(problem="no answer"))
    restarts = []

    def restart_after_a_long_load(context, record, *, restart):
        assert restart
        restarts.append(host.clock.monotonic())
        host.systemd.stop(record.unit)
        host.systemd.start(record.unit)
        announce_start(host.paths, "chat", replace(last_start(host.paths, "chat"), load_s=120))

    monkeypatch.setattr("hostctl.agent.monitor.revival.queue_start", restart_after_a_long_load)
    began = host.clock.monotonic()

    rounds(host, 70)

    waits = [later - earlier for earlier, later in pairwise([began, *restarts])]
    assert waits == pytest.approx([30, 30 + 120, 30 + 240, 30 + 480], abs=16)
    monkeypatch.setattr("hostctl.agent.services.endpoint.Endpoint.health_problem", lambda *_: "no answer")
    assert "its host will try again in" in remarks(host, chat)


@pytest.mark.parametrize(("problem", "expected"), [("refused", [300, 600]), (None, [0, 0])])
def test_a_hand_written_unit_waits_as_long_as_it_loaded_in_vain(host, monkeypatch, problem, expected):
    host.write_by_hand("mine")
    host.apply((StepKind.UPDATE, hand_written("mine")))
    monkeypatch.setattr("hostctl.agent.monitor.examine.take_sample", lambda *_, **__: Sample(problem=problem))
    host.systemd.crash("mine.service")
    rounds(host, 1)

    waits = []
    for _ in expected:
        rounds(host, 20)
        host.systemd.crash("mine.service")
        crashed = host.clock.monotonic()
        while not rounds(host, 1):
            pass
        waits.append(host.clock.monotonic() - crashed)

    assert waits == pytest.approx(expected, abs=31)
