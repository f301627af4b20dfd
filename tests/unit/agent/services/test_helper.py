"""Wakes and idles on a fake host, asked for as the gateway asks."""

import fcntl
import io
import json
import os
import subprocess
import sys
from contextlib import contextmanager, redirect_stdout, suppress

import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.codec import decode
from hostctl.agent.messages.failure import FailureCode
from hostctl.agent.messages.helper import HelperReply
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.outcome import Outcome
from hostctl.agent.routing.paths import GatewayPaths
from hostctl.agent.services.helper import helper_command
from hostctl.agent.services.observe import observe_services
from hostctl.agent.state.generations import read_generations
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.lock import WAKE, host_lock
from tests.unit.agent.fake_host import Cut, own

SIZES = {"big": 20000, "a": 9000, "b": 9000, "c": 9000}


def on_demand(name, mib=None, command="serve"):
    return own(name, command=command, on_demand=True, declared_mib=mib or SIZES[name])


@pytest.fixture
def host(fake_host, monkeypatch):
    """Its card has 24,000 MiB, and after the deploy b and c are loaded."""
    spawn = fake_host.spawn

    def spawn_by_size(unit, command="serve", mib=None):
        name = unit.removesuffix(".service")
        return spawn(unit, "crash" if name in fake_host.broken else command, mib or SIZES.get(name, 9000))

    fake_host.broken = set()
    monkeypatch.setattr(fake_host, "spawn", spawn_by_size)
    assert fake_host.apply(*((StepKind.START, on_demand(name)) for name in SIZES)).outcome is Outcome.DONE
    return fake_host


def send(host, line):
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as printed:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(line)))
        helper_command(host.context, [])
    return decode(HelperReply, json.loads(printed.getvalue()))


def ask(host, action, service):
    return send(host, json.dumps({"action": action, "service": service}).encode() + b"\n")


def use(host, name, at=0):
    file = GatewayPaths(host.paths).usage_file(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    os.utime(file, (at, at))
    return file


@contextmanager
def answering(host, name):
    with use(host, name).open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


def actual(host, name):
    return observe_services(host.context, read_committed(host.paths).services.values(), {})[name].actual


def test_a_deploy_proves_and_measures_each_in_turn_and_enables_none_at_boot(host):
    records = read_committed(host.paths).services
    assert {name: record.measured_mib["rtx"] for name, record in records.items()} == SIZES
    assert host.running().keys() == {"b", "c"}
    host.boot()
    assert host.running() == {}
    assert actual(host, "b") is Actual.IDLE


def test_a_wake_stops_the_least_recently_used_and_leaves_no_history(host):
    history = (host.events(), read_generations(host.paths, "a"), read_committed(host.paths))
    use(host, "b", at=2)
    use(host, "c", at=1)

    assert ask(host, "wake", "a") == HelperReply(stopped=("c",))
    assert ask(host, "wake", "a") == HelperReply()
    assert ask(host, "idle", "b") == HelperReply(stopped=("b",))
    assert ask(host, "wake", "c") == HelperReply()

    assert host.running().keys() == {"a", "c"}
    assert (host.events(), read_generations(host.paths, "a"), read_committed(host.paths)) == history


def test_one_that_is_answering_is_neither_displaced_nor_idled(host):
    use(host, "c", at=5)
    with answering(host, "b"):
        assert ask(host, "wake", "big") == HelperReply(busy=("b",))
        assert ask(host, "idle", "b") == HelperReply(busy=("b",))
        assert host.running().keys() == {"b", "c"}
        assert ask(host, "wake", "a") == HelperReply(stopped=("c",))


def test_nothing_stops_where_a_stranger_leaves_too_little(host):
    host.spawn("training.service", mib=5000)
    failure = ask(host, "wake", "big").failure
    assert failure.code is FailureCode.NO_ROOM
    assert "training.service" in failure.summary
    assert host.running().keys() == {"b", "c"}


def test_a_boot_service_gets_room_and_is_never_displaced_woken_or_idled(host):
    assert host.apply((StepKind.START, own("fixed", declared_mib=9000))).outcome is Outcome.DONE
    assert host.running().keys() == {"c", "fixed"}
    assert ask(host, "wake", "big").failure.code is FailureCode.NO_ROOM
    for action, name in [("idle", "fixed"), ("wake", "fixed"), ("idle", "sshd"), ("wake", "../a")]:
        assert ask(host, action, name).failure.code is FailureCode.NO_RECORD
    for line in [b"", b"\xff\n", b"[" * 5000, b'{"action": "stop", "service": "c"}\n']:
        assert "one line of JSON" in send(host, line).failure.summary
    assert host.running().keys() == {"c", "fixed"}


def test_a_failed_load_gives_the_engines_error_and_is_not_idle(host):
    host.broken.add("big")
    assert ask(host, "wake", "big").failure.code is FailureCode.EXITED
    assert actual(host, "big") is Actual.FAILED
    assert ask(host, "wake", "b") == HelperReply()


def test_a_swap_that_is_cut_anywhere_leaves_nothing_stuck(host):
    """The fake host itself fails the test if a service starts on a card that is full."""
    host.steps.clear()
    ask(host, "wake", "big")
    for point in range(len(host.steps)):
        assert ask(host, "wake", "b").failure is None
        host.steps.clear()
        host.cut_at = point
        with suppress(Cut):
            ask(host, "wake", "big")
        host.cut_at = None
        assert ask(host, "wake", "big").failure is None
        assert host.running().keys() == {"big"}


def test_a_wake_waits_for_a_change_and_then_starts_what_was_committed(host):
    change = host.plan((StepKind.START, on_demand("a", command="serve new")))
    host.begin(change)

    def finish_the_change():
        host.clock.on_sleep = lambda: None
        host.run_change_unit()

    assert ask(host, "idle", "b").failure.code is FailureCode.BUSY
    host.clock.on_sleep = finish_the_change
    assert ask(host, "wake", "a") == HelperReply()
    assert host.running()["a"] == "serve new"


def test_a_change_waits_for_a_wake_and_restarts_what_was_woken_since_its_plan(host):
    change = host.plan((StepKind.START, on_demand("a", command="serve new")))
    ask(host, "wake", "a")
    wake = host_lock(host.context, WAKE, "the gateway")
    wake.__enter__()
    host.clock.on_sleep = lambda: wake.__exit__(None, None, None)

    assert host.begin(change) is None
    host.run_change_unit()
    assert host.running()["a"] == "serve new"


def test_when_one_of_several_fails_all_are_undone_and_what_was_loaded_is_back(host):
    before = read_committed(host.paths)
    steps = [(StepKind.START, on_demand("big", command="serve new")), (StepKind.START, on_demand("a", command="crash"))]
    with answering(host, "b"):
        assert host.apply(*steps).outcome is Outcome.ROLLED_BACK
    assert host.running() == {"b": "serve", "c": "serve"}
    assert read_committed(host.paths) == before
    assert [actual(host, name) for name in ("big", "a")] == [Actual.IDLE, Actual.IDLE]


def test_a_boot_service_that_was_to_become_on_demand_is_back_after_a_rollback(fake_host):
    fake_host.apply((StepKind.START, own("big")))
    steps = [(StepKind.UPDATE, on_demand("big")), (StepKind.START, on_demand("a", command="crash"))]
    assert fake_host.apply(*steps).outcome is Outcome.ROLLED_BACK
    assert fake_host.running() == {"big": "serve"}
    assert "big.service" in fake_host.systemd.enabled()


def test_one_that_was_idled_since_the_plan_made_it_a_boot_service_is_started(host):
    change = host.plan((StepKind.UPDATE, own("b", declared_mib=9000)))
    ask(host, "idle", "b")
    host.begin(change)
    host.run_change_unit()
    assert "b" in host.running()


def test_the_helper_imports_no_http_since_a_request_waits_for_it():
    code = "import sys, hostctl.agent.services.helper; sys.exit('http.client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_wake_names_the_disk_that_is_gone(host, monkeypatch):
    missing = []
    for module in ("obstacles", "lifecycle"):
        monkeypatch.setattr(f"hostctl.agent.services.{module}.unmounted", lambda mounts: missing)
    host.broken.add("a")
    assert ask(host, "wake", "a").failure.code is FailureCode.EXITED

    missing.append("/mnt/models")
    failure = ask(host, "wake", "a").failure

    assert (failure.code, failure.summary) == (FailureCode.NOT_MOUNTED, "/mnt/models is not mounted")


def test_a_wake_that_a_stop_crosses_is_no_failed_load(host, monkeypatch):
    def start_and_be_stopped(unit):
        host.systemd.systemctl("stop", unit)

    monkeypatch.setattr(host.systemd, "start", start_and_be_stopped)

    assert ask(host, "wake", "a").failure.code is FailureCode.CANCELLED
