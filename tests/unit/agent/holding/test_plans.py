"""What free-gpu stops, and what restore-gpu brings back."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.errors import Unknown
from hostctl.agent.gpus.assignments import Assignment, assignments
from hostctl.agent.gpus.drivers import Card, Holder
from hostctl.agent.gpus.occupancy import Gpu, tenant
from hostctl.agent.holding.free_plan import Planner
from hostctl.agent.holding.release import why_not_free
from hostctl.agent.holding.restore_plan import lack_of_room, plan_comeback
from hostctl.agent.holding.workloads import Item, items_of, with_items
from hostctl.agent.state import holds
from hostctl.agent.state.holds import Hold
from hostctl.agent.system.containers import Container, Details
from hostctl.agent.system.owners import Owner

HOLD = Hold("a", "0000:03:00.0", "alice", "2026-01-01T00:00:00Z", None)
BOX = Container("docker", "f" * 64)


def gpu(name, *held, unattributed=0):
    """Each of `held` is an owner, its MiB, and perhaps the process's name."""
    holders = [Holder(pid, each[1], name=(*each, "python")[2]) for pid, each in enumerate(held, 100)]
    used = sum(holder.memory_mib for holder in holders) + unattributed
    card = Card("amd", name, total_mib=32000, used_mib=used, available_mib=32000 - used, holders=tuple(holders))
    tenants = tuple(tenant(holder, each[0], 512) for holder, each in zip(holders, held, strict=True))
    return Gpu({"name": name, "vendor": "amd", "idle_mib": 512}, card=card, tenants=tenants)


def plan(target, *others, services=None, units=None, auto_remove=False):
    def unit(name, uid):
        return {"LoadState": "loaded", "ActiveState": "active"} | (units or {}).get(name, {})

    details = Details("box", True, "image", {}, "always", auto_remove)
    return Planner(services or {}, unit, lambda _: details).free([target], [target, *others])


def service(name, *gpus, wanted="enabled"):
    return {f"{name}.service": Assignment({"name": name}, gpus, wanted, guarded=True)}


OWNERS = st.sampled_from([Owner("x.service"), Owner("y.service", 0), Owner(container=BOX), Owner(within="cron")])
HELD = st.lists(st.tuples(OWNERS, st.integers(1, 5000), st.sampled_from(["python", "Xorg"])), max_size=5)


@given(HELD, HELD)
def test_each_holder_is_stopped_or_named_and_nothing_else_is_touched(here, elsewhere):
    target = gpu("a", *here)
    made = plan(target, gpu("b", (Owner("other.service"), 9), *elsewhere))
    named = sum(each.holder.memory_mib for _, each in made.loose + made.desktop)
    assert named + sum(item.memory_mib["a"] for item in made.stops) == target.card.used_mib
    desktops = {owner.unit for owner, _, name in here + elsewhere if name == "Xorg"}
    assert not {item.name for item in made.stops} & {"other.service", "cron", *desktops}


def test_a_service_that_holds_nothing_yet_is_stopped_and_a_stopped_one_is_only_kept_off():
    services = service("asleep", "a") | service("off", "a") | service("elsewhere", "b")
    made = plan(gpu("a"), services=services, units={"off.service": {"ActiveState": "inactive"}})
    assert {item.name: item.running for item in made.items.values()} == {"asleep.service": True, "off.service": False}


def test_what_outlives_its_unit_is_loose():
    target = gpu("a", (Owner("gone.service"), 20000))
    made = plan(target, units={"gone.service": {"ActiveState": "inactive"}})
    assert (made.stops, len(made.in_the_way(target))) == ([], 1)


def test_a_small_loose_process_is_not_in_the_way():
    target = gpu("a", (Owner(), 300), (Owner("x.service"), 9000))
    assert plan(target).in_the_way(target) == []


def test_a_socket_and_what_requires_the_unit_are_in_the_plan():
    units = {"x.service": {"TriggeredBy": "x.socket x.timer", "RequiredBy": "web.service multi-user.target"}}
    made = plan(gpu("a", (Owner("x.service"), 9000)), units=units)
    follows = {item.name: item.follows for item in made.stops}
    assert follows == {"x.service": None, "x.socket": "x.service", "web.service": "x.service"}


def test_a_container_run_with_rm_lasts_only_if_a_unit_runs_it():
    (alone,) = plan(gpu("a", (Owner(container=BOX), 900)), auto_remove=True).stops
    _, in_unit = plan(gpu("a", (Owner("x.service", container=BOX), 900)), auto_remove=True).stops
    assert (alone.lasting, in_unit.lasting, in_unit.run_by) == (False, True, "x.service")


def test_a_service_is_on_the_card_that_it_was_deployed_to():
    card = Gpu({"name": "renamed"}, card=Card("amd", "0000:03:00.0"))
    old = {
        "name": "chat",
        "managed": True,
        "state": "enabled",
        "gpus": [{"name": "a", "vendor": "amd", "pci": "03:00.0"}],
    }
    edited = old | {"state": "disabled", "gpus": []}
    found = assignments([edited, edited | {"name": "new"}], {"chat": old}, (card,))
    assert found["chat.service"] == Assignment(old, ("renamed",), "disabled", guarded=True)
    assert not found["new.service"].guarded


def test_a_second_free_forgets_nothing_of_the_first():
    first = Item("box", engine="docker", container_id="f", restart="always")
    hold = with_items(with_items(HOLD, [first]), [replace(first, restart="no", running=False), Item("new.service")])
    assert items_of(hold) == [first, Item("new.service")]


def test_only_what_was_stopped_and_is_still_wanted_comes_back():
    def stopped(name, **fields):
        return Item(f"{name}.service", **{"memory_mib": {"a": 1}} | fields)

    items = [
        stopped("plain"),
        stopped("was-off", running=False),
        stopped("transient", lasting=False),
        stopped("wide", memory_mib={"a": 1, "b": 1}),
        stopped("dropped", service="dropped", wanted="enabled"),
        stopped("by-hand", service="by-hand", wanted="disabled"),
    ]
    services = service("dropped", "a", wanted="disabled") | service("by-hand", "a", wanted="disabled")
    other = replace(HOLD, gpu="b")
    comeback = plan_comeback([with_items(HOLD, items)], {"b": other}, services, start=True)
    assert [item.name for item in comeback.start] == ["plain.service", "by-hand.service"]
    assert comeback.wait == [(items[3], other)]
    assert [item.name for item, _ in comeback.stay] == ["transient.service", "dropped.service"]
    assert plan_comeback([with_items(HOLD, items)], {}, services, start=False).start == []


def test_nothing_comes_back_onto_a_card_that_has_no_room_for_it():
    training = gpu("a", (Owner(), 20000, "train"))
    assert lack_of_room(training, [Item("x", memory_mib={"a": 12000})]) is None
    assert "train (pid 100, 20000 MiB)" in lack_of_room(training, [Item("x", memory_mib={"a": 12001})])


def test_why_a_gpu_is_not_free():
    child = gpu("a", (Owner("x.service"), 100))
    assert why_not_free(child, []) is None
    assert "--kill" in why_not_free(child, list(child.card.holders))
    assert "9000 MiB that no process accounts for" in why_not_free(gpu("a", unattributed=9000), [])
    assert "idle_memory" in why_not_free(gpu("a", (Owner(), 900, "Xorg")), [])


@pytest.mark.parametrize("text", ["", "{}", "[]", json.dumps({"version": 2})])
def test_a_hold_that_cannot_be_read_does_not_pass_for_none(text, tmp_path, monkeypatch):
    monkeypatch.setattr(holds, "HOLDS", tmp_path)
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(Unknown, match=r"a\.json"):
        holds.read_holds()
