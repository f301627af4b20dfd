"""What `status` makes of the hosts' replies."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest

from hostctl.agent.context import Context
from hostctl.agent.gpus import occupancy
from hostctl.agent.gpus.drivers import Reading
from hostctl.agent.messages.cards import Card, GpuState
from hostctl.agent.messages.observation import ORPHAN_REMARK, Actual
from hostctl.agent.messages.outcome import ChangeResult, Outcome, RecentChanges
from hostctl.agent.messages.relocation import Relocation, ServicePlace
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import GpuStatus, HostInventory, ServiceStatus, StatusReply
from hostctl.agent.reports.status import report_status
from hostctl.agent.state.paths import Paths
from hostctl.errors import InvalidInput
from hostctl.gpus import status
from hostctl.gpus.attention import describe_attention
from hostctl.gpus.status import HostStatus, exit_code, read_status
from hostctl.gpus.status_json import status_json
from hostctl.inventory.model.fleet import Fleet, Gpu, Host
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.model.targets import parse_targets
from hostctl.transport.errors import Unreachable
from tests.unit.deploy.hosts import box, fleet_of, llama

GPUS = {name: Gpu(name=name, vendor="amd") for name in ("a", "b")}
FLEET = Fleet(
    hosts={n: Host(name=n, connection=Connection(address=n), gpus=GPUS) for n in ("one", "two")}, sources=("i",)
)


@pytest.mark.parametrize(
    ("targets", "named"),
    [
        ([], {"one": [], "two": []}),
        (["one:a", "one:b", "two"], {"one": ["a", "b"], "two": []}),
        (["one:a", "one"], {"one": []}),
        (["two:0E:00.0"], {"two": ["0000:0e:00.0"]}),
    ],
)
def test_targets(targets, named):
    assert parse_targets(FLEET, targets) == named


@pytest.mark.parametrize("target", ["onee", "one:", "one:0", "one:3:00.0", ":a", "", "localhost"])
def test_a_target_that_names_nothing_is_never_taken_for_something_else(target):
    with pytest.raises(InvalidInput):
        parse_targets(FLEET, [target])


def gpu(name, state, *, declared=True):
    return GpuStatus(name=name, declared=declared, card=Card("amd", None), state=GpuState(state))


@pytest.mark.parametrize(
    ("states", "problems", "plain", "free"),
    [
        ([("free", True), ("busy", False)], [], 0, 0),
        ([("free", True), ("busy", True)], [], 0, 1),
        ([("busy", False)], [], 0, 1),
        ([], [], 0, 1),
        ([("busy", True)], ["no root"], 3, 3),
    ],
)
def test_exit_codes(states, problems, plain, free):
    gpus = tuple(gpu(f"gpu{index}", state, declared=declared) for index, (state, declared) in enumerate(states))
    hosts = [HostStatus(name="box", gpus=gpus, problems=tuple(problems))]
    assert exit_code(hosts, require_free=False) == plain
    assert exit_code(hosts, require_free=True) == free


@pytest.mark.parametrize(("named", "code"), [({"a"}, 0), ({"a", "igpu"}, 1)])
def test_an_undeclared_card_counts_once_it_is_named(named, code):
    host = HostStatus(name="box", gpus=(gpu("a", "free"), gpu("igpu", "busy", declared=False)), named_gpus=named)
    assert exit_code([host], require_free=True) == code


def test_the_json_shows_a_pending_service_and_a_host_that_gave_no_answer(monkeypatch):
    chat = ServiceStatus(
        name="chat",
        managed=True,
        listen="0.0.0.0",
        port=8000,
        gpus=("a",),
        wanted=State.ENABLED,
        actual=Actual.READY,
        drift=False,
        pending=True,
        uptime_s=9,
    )
    replies = {"one": StatusReply(gpus=(gpu("a", "busy"),), services=(chat,)), "two": Unreachable("no route")}
    monkeypatch.setattr(status, "ask_all", lambda *_: replies)

    one, two = json.loads(json.dumps(status_json(read_status(FLEET))))["hosts"]

    assert one["services"] == [
        {
            "name": "chat",
            "managed": True,
            "gpus": ["a"],
            "wanted": "enabled",
            "actual": "ready",
            "drift": False,
            "pending": True,
            "until": None,
            "displaced_by": None,
            "uptime_s": 9,
            "remarks": [],
            "url": "http://one:8000",
            "model": None,
            "names": [],
            "base_url": "http://one:8000",
            "key": None,
            "open": False,
        }
    ]
    assert (two["reachable"], two["problems"]) == (False, ["no route"])
    assert [(each["name"], each["state"]) for each in two["gpus"]] == [("a", "unknown"), ("b", "unknown")]


def test_a_trial_needs_attention_only_when_it_is_down_and_a_line_that_enables_it_is_named(monkeypatch):
    fleet = box(old=llama(), new=llama(port=8001))
    shared = {"managed": True, "listen": "127.0.0.1", "port": 8000, "gpus": ()}
    old = ServiceStatus(name="old", wanted=State.ENABLED, actual=Actual.STOPPED, displaced_by="new", **shared)

    def read(wanted, actual):
        new = ServiceStatus(name="new", wanted=wanted, actual=actual, until="2030-01-01T12:00:00Z", **shared)
        monkeypatch.setattr(status, "_ask_hosts", lambda *_: {"box": StatusReply(gpus=(), services=(old, new))})
        return read_status(fleet)

    assert describe_attention(read(State.DISABLED, Actual.READY)) == []
    (line,) = describe_attention(read(State.DISABLED, Actual.FAILED))
    assert line.startswith("box/new is on trial and failed")
    assert "try --keep new" in read(State.ENABLED, Actual.READY)[0].services[1].remarks[-1]


def test_a_move_that_was_cut_between_its_hosts_is_to_be_finished_and_not_retired(monkeypatch):
    relocation = Relocation(ServicePlace("a", "chat"), ServicePlace("b", "chat"), "hostctl move a/chat b")
    last = ChangeResult(id="1", action="move", by="me", time="now", outcome=Outcome.DONE, relocation=relocation)
    shared = {"name": "chat", "managed": True, "listen": "127.0.0.1", "port": 8000, "gpus": ()}
    arrived = ServiceStatus(wanted=None, actual=Actual.READY, remarks=(ORPHAN_REMARK,), **shared)
    reply = StatusReply(gpus=(), services=(arrived,), changes=RecentChanges(last=last))
    monkeypatch.setattr(status, "_ask_hosts", lambda *_: {"b": reply})

    (line,) = describe_attention(read_status(fleet_of(a={"chat": llama()}, b={}), ["b"]))

    assert "Run `hostctl move a/chat b` again" in line
    assert "retire" not in line


def test_with_no_inventory_this_machine_is_read_and_a_drivers_noise_is_not_printed(monkeypatch, tmp_path, capfd):
    def read_cards(*_, **__):
        os.write(1, b"Unable to find libamd_smi.so")
        return Reading((Card("nvidia", "0000:01:00.0", total_mib=24576, used_mib=20000),), {})

    monkeypatch.setattr(occupancy, "read_cards", read_cards)
    monkeypatch.setattr("hostctl.agent.main.Context", partial(Context, Paths(tmp_path)))
    here = Fleet(hosts={"desk": Host(name="desk", connection=Connection(address="localhost", kind="local"))})

    (found,) = read_status(here, ["localhost:01:00.0"])

    assert found.name == "desk"
    assert [(each.name, each.state) for each in found.gpus] == [("0000:01:00.0", "busy")]
    assert capfd.readouterr().out == ""
    with pytest.raises(InvalidInput, match="no GPU at 0000:02:00"):
        read_status(here, ["desk:02:00.0"])


@pytest.mark.parametrize(("services", "state", "has_problem"), [(None, "free", False), ((), "unknown", True)])
def test_without_root_only_a_machine_with_no_inventory_is_called_free(
    services, state, has_problem, monkeypatch, tmp_path
):
    idle = Reading((Card("nvidia", "0000:01:00.0", total_mib=24576, used_mib=0),), {})
    monkeypatch.setattr(occupancy, "read_cards", lambda *_, **__: idle)
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    reply = report_status(Context(Paths(tmp_path)), HostInventory(services=services))
    assert (reply.gpus[0].state, bool(reply.problems)) == (state, has_problem)


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("hostctl.cli.status", {"ansible", "pydantic", "jinja2", "hostctl.engines", "hostctl.history"}),
        ("hostctl.agent.reports.gateway_health", {"http.client", "ssl", "shutil"}),
        ("hostctl.agent.reports.status", {"http.client", "pynvml", "hostctl.agent.transaction"}),
    ],
)
def test_status_imports_nothing_heavy(module, heavy):
    code = f"import sys, {module}; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert heavy & set(imported) == set()
