"""A loan from its start to its end, on the fake host."""

import gc
import os
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from hostctl.agent.errors import Refused
from hostctl.agent.gpus.freeing import restore
from hostctl.agent.gpus.freeing.free import free
from hostctl.agent.gpus.loans.borrower import read_borrower, save_borrower, signal_borrower
from hostctl.agent.gpus.loans.end import end_loans_command
from hostctl.agent.messages.cards import Holder
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.freeing import FreeRequest
from hostctl.agent.messages.loans import SignalRequest
from hostctl.agent.messages.status import HostInventory
from hostctl.agent.monitor.loans import watch_loans
from hostctl.agent.reports.alerts import loan_alerts
from hostctl.agent.state.holds import read_holds
from hostctl.agent.state.paths import MONITOR_UNIT
from hostctl.agent.system import processes
from tests.unit.agent.fake_host import GPU, Cut, own

INVENTORY = HostInventory(gpus=(GPU,), services=(own("a"),))
REQUEST = FreeRequest(inventory=INVENTORY, gpu=None, by="me", kill=False, timeout_s=5, approved=("a.service:None",))
LENT = ({}, ["rtx"])
BACK = ({"a": "serve"}, [])
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")


@pytest.fixture
def host(fake_host, monkeypatch):
    fake_host.apply((StepKind.START, own("a")))
    show = fake_host.systemd.show_matching

    def show_any_property(patterns, properties, uid=None):
        return [dict.fromkeys(properties, "") | unit for unit in show(patterns, properties)]

    monkeypatch.setattr(fake_host.systemd, "show_matching", show_any_property)
    monkeypatch.setattr(fake_host.systemd, "run_transient", lambda *unit: end_loans_command(fake_host.context, []))
    monkeypatch.setattr("tests.unit.agent.fake_host.Holder", partial(Holder, name="python"))
    monkeypatch.setattr(fake_host.clock, "time", fake_host.clock.monotonic)
    return fake_host


def lend(host, **terms):
    return free(host.context, replace(REQUEST, **terms)).loan


def after(host, seconds):
    """Return what runs and what is held, after a round of the monitor this much later."""
    host.clock.now += seconds
    watch_loans(host.context)
    return host.running(), list(read_holds(host.paths))


def start_command(host, loan):
    pid = host.spawn("session-1.scope", mib=0)
    borrower = replace(read_borrower(host.paths, loan.id), pid=pid, started=0)
    save_borrower(host.paths, loan.id, borrower)
    return borrower


def test_a_timed_loan_outlasts_a_boot_and_waits_for_even_a_small_borrower_and_for_the_driver(host):
    loan = lend(host, loan_s=3600)
    host.boot()
    assert after(host, 3000) == LENT

    borrower = host.spawn("session-1.scope", mib=200)
    assert after(host, 9000) == LENT
    host.kill(borrower)
    host.driver_problem = "it is not loaded"
    assert after(host, 15) == LENT
    host.driver_problem = None
    assert after(host, 15) == BACK

    lent, returned = host.events()[1:]
    assert (lent["action"], lent["details"]) == ("free-gpu", {"until": loan.until})
    assert (returned["action"], returned["reason"]) == ("restore-gpu", "the loan's time was up")


def test_a_loan_needs_its_owner_once_it_is_well_past_its_time(host):
    lend(host, loan_s=3600)
    host.spawn("session-1.scope", mib=200)
    after(host, 3660)
    assert loan_alerts(host.context, read_holds(host.paths).values()) == ()

    after(host, 600)

    (alert,) = loan_alerts(host.context, read_holds(host.paths).values())
    assert "still waits for the card, which keeps a.service off" in alert.message


def test_the_latest_request_says_how_it_ends_and_what_was_there_before_keeps_no_loan_waiting(host):
    host.spawn("session-1.scope", mib=200)
    lend(host, loan_s=60)
    lend(host)
    assert after(host, 9000) == LENT
    lend(host, loan_s=60)
    assert after(host, 61) == BACK


def test_a_loan_to_a_command_lasts_as_long_as_it_does_and_is_not_lent_twice(host):
    loan = lend(host, for_command=True, loan_s=60)
    borrower = start_command(host, loan)
    assert after(host, 9000) == LENT
    with pytest.raises(Refused, match="still running"):
        lend(host, for_command=True)

    host.kill(borrower.pid)
    save_borrower(host.paths, loan.id, replace(borrower, exit_status=7))
    assert after(host, 15) == BACK
    assert host.events()[-1]["reason"] == "the loan's command ended with status 7"


def test_it_ends_if_its_command_never_starts_or_the_power_fails(host):
    lend(host, for_command=True)
    assert after(host, 30) == LENT
    assert after(host, 60) == BACK

    borrower = start_command(host, lend(host, for_command=True))
    host.kill(borrower.pid)
    host.boot()
    assert after(host, 15) == BACK


@pytest.mark.parametrize("replace_record", [Path.touch, Path.mkdir, os.mkfifo])
def test_a_command_that_spoils_its_record_keeps_the_card_only_while_it_uses_it(host, replace_record):
    loan = lend(host, for_command=True)
    borrower = start_command(host, loan)
    record = host.paths.borrowers / loan.id / "borrower.json"
    record.unlink()
    replace_record(record)

    assert after(host, 15) == LENT
    host.kill(borrower.pid)
    assert after(host, 15) == BACK


def test_root_signals_only_a_command_that_the_user_has_started(host, monkeypatch):
    sent = []
    monkeypatch.setattr(os, "killpg", lambda *arguments: sent.append(arguments))
    loan = lend(host, for_command=True)
    pid = start_command(host, loan).pid
    relay = host.spawn("session-1.scope", mib=0)
    (processes.PROC / str(pid) / "stat").write_text(f"{pid} (train) S {relay} {'0 ' * 30}")
    user = os.geteuid()
    another = user + 1

    def is_signalled(command_uid, parent_uid):
        for each, uid in ((pid, command_uid), (relay, parent_uid)):
            (processes.PROC / str(each) / "status").write_text(f"Name: train\nUid: {uid}\n")
        return signal_borrower(host.context, SignalRequest(loan.id, "SIGINT")).was_running

    assert not is_signalled(another, another)
    assert is_signalled(user, another)
    assert is_signalled(another, user)
    assert sent == [(pid, signal.SIGINT)] * 2


def test_a_host_with_no_monitor_is_refused(host):
    (host.paths.units / MONITOR_UNIT).unlink()

    with pytest.raises(Refused, match="hostctl deploy"):
        lend(host, loan_s=60)

    assert after(host, 0) == BACK


def cut(*arguments):
    raise Cut


@pytest.mark.parametrize("power", [False, True])
def test_an_end_that_is_cut_off_after_the_hold_has_gone_is_finished(host, monkeypatch, power):
    lend(host, loan_s=60)
    with monkeypatch.context() as patch:
        patch.setattr(restore, "_start", cut)
        with pytest.raises(Cut):
            after(host, 61)
    assert (host.running(), read_holds(host.paths)) == ({}, {})
    if power:
        host.boot()

    assert after(host, 15) == BACK
    assert not host.paths.ending_loan.exists()


@pytest.mark.exhaustive
@pytest.mark.parametrize("power", [False, True])
@pytest.mark.parametrize("stage", ["lending", "ending"])
def test_a_cut_at_any_step_ends_with_the_service_back(host, tmp_path_factory, stage, power):
    if stage == "ending":
        lend(host, loan_s=60)
    put_back = host.snapshot(tmp_path_factory.mktemp("before") / "host")

    def act():
        host.steps.clear()
        if stage == "ending":
            after(host, 61)
        else:
            lend(host, loan_s=60)

    act()
    for step in range(len(host.steps)):
        put_back()
        host.cut_at = step
        with pytest.raises(Cut):
            act()
        gc.collect()  # The process has gone, and with it its open files.
        if power:
            host.boot()
        assert after(host, 61) == BACK, step
        assert not host.paths.ending_loan.exists()
