"""The decisions of the guard and the probe."""

import pytest

from hostctl.agent.gpus import capacity
from hostctl.agent.gpus.drivers import Card, Holder
from hostctl.agent.gpus.visible_devices import pinning
from hostctl.agent.services.load_monitor import about_to_freeze
from hostctl.agent.services.readiness import timed_out
from hostctl.agent.state.secrets import masked
from hostctl.agent.system.owners import Owner

GPU = {"name": "rtx", "memory_mib": 24000, "idle_mib": 512}
OWNERS = {1: Owner(), 2: Owner(unit="old.service"), 3: Owner(unit="fellow.service")}
STRANGER, OLD, FELLOW = OWNERS


def record(name="new", need=None, **keys):
    known = {"state": "enabled", "gpus": [GPU], "memory": None, "ignore": [], "listen": "127.0.0.1", "port": None}
    return {"name": name, "need_mib": {"rtx": need}} | known | keys


def card(held, loose=0, **keys):
    used = sum(held.values()) + loose
    holders = tuple(Holder(pid, mib) for pid, mib in held.items())
    return Card(
        "nvidia", "0000:01:00.0", total_mib=24000, used_mib=used, available_mib=24000 - used, holders=holders, **keys
    )


@pytest.mark.parametrize(
    ("service", "seen", "verdict"),
    [
        (record(need=20000), card({STRANGER: 900}), None),
        (record(need=20000), card({STRANGER: 23800}), "refuse"),
        (record(need=20000, ignore=["foreign-holder"]), card({STRANGER: 23800}), None),
        (record(need=20000), card({FELLOW: 8000}), "refuse"),
        (record(need=20000), card({}, loose=20000), "wait"),
        (record(need=30000), card({}), None),
        (record(need=30000, memory_mib={"rtx": 9000}), card({STRANGER: 9000}), None),
        (record(), card({STRANGER: 3000}), None),
        (record(), card({STRANGER: 13000}), "refuse"),
        (record(), card({FELLOW: 13000}), None),
    ],
)
def test_only_too_little_room_keeps_a_service_off_its_card(monkeypatch, service, seen, verdict):
    monkeypatch.setattr(capacity, "owner_of", OWNERS.get)

    short = capacity.shortage(service, GPU, seen, fellows=["fellow.service"])

    assert (short and ("wait" if short.may_pass else "refuse")) == verdict


def test_what_is_leaving_counts_as_room(monkeypatch):
    monkeypatch.setattr(capacity, "owner_of", OWNERS.get)

    assert capacity.shortage(record(need=20000), GPU, card({OLD: 20000}), leaving=["old.service"]) is None
    short = capacity.shortage(record(need=20000), GPU, card({OLD: 18000, STRANGER: 5000}), leaving=["old.service"])
    assert "19000 MiB of room" in short.message
    assert "old.service" not in short.message


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ({"state": "disabled"}, {}, "GPU rtx"),
        ({"state": "disabled", "memory": 9000}, {"memory": 9000}, None),
        ({"state": "disabled", "memory": 9000, "port": 80}, {"memory": 9000, "port": 80, "listen": "::"}, "port 80"),
        ({"state": "disabled"}, {"state": "disabled"}, None),
        ({}, {}, None),
    ],
)
def test_the_last_commit_says_who_has_a_card_or_a_port(old, new, lost):
    said = capacity.displaced_by(record("old", **old), [record("old", **old), record("new", **new)])

    assert said == (lost and f"the last change gave {lost} to new. Run `hostctl switch old`")


def test_cards_are_pinned_by_identity():
    first, second = (Card("nvidia", f"0000:0{n}:00.0", uuid=f"GPU-{n}") for n in (1, 2))
    radeons = [Card("amd", "0000:03:00.0", rocm_uuid="GPU-a1"), Card("amd", "0000:04:00.0", rocm_ordinal=2)]
    present = [first, second, *radeons]

    assert pinning([second], present)["CUDA_VISIBLE_DEVICES"] == "GPU-2"
    assert pinning([second], present, by_index=True) == {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": "1"}
    assert pinning(radeons, present) == {"ROCR_VISIBLE_DEVICES": "GPU-a1,2"}


@pytest.mark.parametrize(
    ("earlier", "now", "aborts"),
    [
        (5400, 1900, True),
        (20000, 5000, True),
        (90000, 14000, False),
        (60000, 56500, False),
        (9000, 8900, False),
        (1500, 1500, False),
    ],
)
def test_a_load_is_aborted_only_as_unified_memory_runs_out(earlier, now, aborts):
    assert about_to_freeze(earlier, now, 1.0) == aborts


def test_slow_and_stalled_are_told_apart():
    assert timed_out(900, 2, "503").startswith("it is slow")
    assert timed_out(900, 300, "503").startswith("it stalled")


def test_a_key_and_its_last_letters_are_masked():
    assert masked("key sk-12345678, api_keys: ****5678", ["sk-12345678"]) == "key ********, api_keys: ********"
