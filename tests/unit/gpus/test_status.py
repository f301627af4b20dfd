"""What `status` makes of the hosts' replies."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.gpus import occupancy
from hostctl.agent.gpus.drivers import Card, Holder, Reading
from hostctl.agent.reports import status
from hostctl.agent.reports.status import gpu_json
from hostctl.agent.state.holds import Hold
from hostctl.agent.system.owners import Owner
from hostctl.errors import InvalidInput
from hostctl.gpus.pipeline_health import judge_pipeline
from hostctl.gpus.status import exit_code, read_status
from hostctl.gpus.status_screen import screen
from hostctl.inventory.model.fleet import Connection, Fleet, Gpu, Host
from hostctl.inventory.model.targets import parse_targets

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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("ready ready", "ready ready"),
        ("ready failed ready", "unhealthy unhealthy unhealthy"),
        ("ready stopped", "unhealthy unhealthy"),
        ("ready starting", "unhealthy unhealthy"),
        ("stopped ready", "unhealthy unhealthy"),
        ("ready held", "unhealthy held"),
        ("ready unknown", "unknown unknown"),
        ("starting ready", "starting starting"),
        ("stopped failed", "stopped failed"),
    ],
)
def test_a_pipeline_is_as_well_as_its_worst_member(before, after):
    members = {f"host/{rank}": {"actual": actual, "remarks": []} for rank, actual in enumerate(before.split())}
    assert [member["actual"] for member in judge_pipeline("pp", members).values()] == after.split()


def host(*gpus, problems=(), services=()):
    return {"name": "box", "gpus": list(gpus), "problems": list(problems), "notes": [], "services": list(services)}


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
    hosts = [
        host(*({"state": state, "declared": declared, "named": False} for state, declared in states), problems=problems)
    ]
    assert (exit_code(hosts, free=False), exit_code(hosts, free=True)) == (plain, free)


def test_an_undeclared_card_counts_once_it_is_named():
    free, busy = {"state": "free", "declared": True, "named": True}, {"state": "busy", "declared": False}
    assert [exit_code([host(free, busy | {"named": named})], free=True) for named in (False, True)] == [0, 1]


@given(st.text(max_size=20), st.integers(0, 122570))
def test_the_screen_fits_80_columns_and_what_hosts_say_stays_text(text, used):
    text = f"\x1b[2J{text}"[:12]
    holder = Holder(4194304, used, name=text, user="someone")
    card = Card("nvidia", "000f:01:00.0", text, None, None, True, 122570, used, 0, 100, 1000, (holder,))
    tenants = (occupancy.Tenant(holder, Owner("a-model-with-a-long-name-and-a-long-context.service", None)),)
    hold = Hold("gb10", None, "alice", "2026-01-01T00:00:00Z", f"{text} " * 9)
    gpu = gpu_json(occupancy.Gpu({"name": "000f:01:00.0", "idle_mib": 512}, False, card, None, tenants, hold))
    service = {"name": "a-model-with-a-long-name-and-a-long-context", "wanted": "enabled", "actual": "unhealthy"}
    service |= {"uptime_s": used, "url": "http://box.example.org:8000", "remarks": [f"{text} " * 9]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NO_COLOR", "1")
        shown = screen([host(gpu, problems=[text], services=[service])], 80)
    assert "\x1b" not in shown
    assert service["url"] in shown
    assert max(map(len, shown.split("\n"))) <= 80


def test_with_no_inventory_this_machine_is_read_and_a_drivers_noise_is_not_printed(monkeypatch, capfd):
    def read_cards(*_, **__):
        os.write(1, b"Unable to find libamd_smi.so")
        return Reading((Card("nvidia", "0000:01:00.0", total_mib=24576, used_mib=20000),), {})

    monkeypatch.setattr(occupancy, "read_cards", read_cards)
    monkeypatch.setattr(occupancy, "read_holds", dict)
    monkeypatch.setattr(status, "records_in_force", dict)
    here = Fleet(hosts={"desk": Host(name="desk", connection=Connection(address="localhost", kind="local"))})

    (found,) = read_status(here, ["localhost:01:00.0"])

    assert (found["name"], [(gpu["name"], gpu["state"]) for gpu in found["gpus"]]) == (
        "desk",
        [("0000:01:00.0", "busy")],
    )
    assert capfd.readouterr().out == ""
    with pytest.raises(InvalidInput, match="no GPU at 0000:02:00"):
        read_status(here, ["desk:02:00.0"])
