"""Whether a service has room, who was given a card, and how cards are pinned."""

import pytest

from hostctl.agent.gpus import capacity
from hostctl.agent.gpus.drivers import Card, Holder
from hostctl.agent.gpus.visible_devices import visible_devices
from hostctl.agent.messages.service import GpuSpec, Ownership, ServiceRecord, State
from hostctl.agent.system.owners import Owner

GPU = GpuSpec(name="rtx", vendor="nvidia", memory_mib=24000)
OWNERS = {1: Owner(), 2: Owner(unit="old.service"), 3: Owner(unit="fellow.service")}
STRANGER, OLD, FELLOW = OWNERS


def record(name="new", need=None, state="enabled", **keys):
    known = {"managed": True, "ownership": Ownership.MANAGED, "gpus": (GPU,), "start_timeout": 1, "drain_timeout": 1}
    return ServiceRecord(name=name, state=State(state), need_mib={"rtx": need}, **known, **keys)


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
        (record(need=30000, measured_mib={"rtx": 9000}), card({STRANGER: 9000}), None),
        (record(), card({STRANGER: 3000}), None),
        (record(), card({STRANGER: 13000}), "refuse"),
        (record(), card({FELLOW: 13000}), None),
    ],
)
def test_only_too_little_room_keeps_a_service_off_its_card(monkeypatch, service, seen, verdict):
    monkeypatch.setattr(capacity, "owner_of", OWNERS.get)

    short = capacity.shortage(service, GPU, seen, co_tenants=["fellow.service"])

    assert (short and ("wait" if short.may_pass else "refuse")) == verdict


def test_what_is_leaving_counts_as_room(monkeypatch):
    monkeypatch.setattr(capacity, "owner_of", OWNERS.get)

    assert capacity.shortage(record(need=20000), GPU, card({OLD: 20000}), leaving=["old.service"]) is None
    short = capacity.shortage(record(need=20000), GPU, card({OLD: 18000, STRANGER: 5000}), leaving=["old.service"])
    assert "19000 MiB of room" in short.failure.message
    assert "old.service" not in short.failure.message


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ({"state": "disabled"}, {}, "GPU rtx"),
        ({"state": "disabled", "declared_mib": 9000}, {"declared_mib": 9000}, None),
        (
            {"state": "disabled", "declared_mib": 9000, "port": 80},
            {"declared_mib": 9000, "port": 80, "listen": "::"},
            "port 80",
        ),
        ({"state": "disabled"}, {"state": "disabled"}, None),
        ({}, {}, None),
    ],
)
def test_the_last_commit_says_who_has_a_card_or_a_port(old, new, lost):
    said = capacity.displaced_by(record("old", **old), [record("old", **old), record("new", **new)])

    assert (said and said.message) == (lost and f"the last change gave {lost} to new. Run `hostctl switch old`")


def test_cards_are_pinned_by_identity():
    first, second = (Card("nvidia", f"0000:0{n}:00.0", uuid=f"GPU-{n}") for n in (1, 2))
    radeons = [Card("amd", "0000:03:00.0", rocm_uuid="GPU-a1"), Card("amd", "0000:04:00.0", rocm_ordinal=2)]
    present = [first, second, *radeons]

    assert visible_devices([second], present)["CUDA_VISIBLE_DEVICES"] == "GPU-2"
    assert visible_devices([second], present, by_index=True) == {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": "1",
    }
    assert visible_devices(radeons, present) == {"ROCR_VISIBLE_DEVICES": "GPU-a1,2"}
