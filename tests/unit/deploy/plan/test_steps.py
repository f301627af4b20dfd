import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.messages.codec import encode
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.outcome import RecentChanges, UnfinishedChange
from hostctl.agent.messages.service import Launch, Ownership
from hostctl.deploy.plan.artifacts import required_artifacts
from hostctl.deploy.plan.change import secrets_for_change
from hostctl.deploy.plan.differences import launch_differences
from tests.unit.deploy.hosts import CATALOGUE, Pretend, box, fleet_of, llama, pipeline, refusals

NAMES = {"a": 8000, "b": 8001, "c": 8002}
entries = st.fixed_dictionaries(
    {
        "state": st.sampled_from(["enabled", "disabled", "retired"]),
        "args": st.sampled_from([{}, {"ctx-size": 512}]),
        "start_timeout": st.sampled_from([60, 900]),
        "page": st.sampled_from(["One", "Other"]),
    }
)
inventories = st.fixed_dictionaries(dict.fromkeys(NAMES, entries))


def built(inventory):
    return box(**{name: llama(port=NAMES[name], **entry) for name, entry in inventory.items()})


@given(st.lists(inventories, min_size=1, max_size=3))
def test_a_second_deploy_has_nothing_to_do(history):
    host = Pretend()
    for inventory in history:
        assert host.deploy(built(inventory)).steps(built(inventory)) == {}


@given(inventories, inventories)
def test_only_a_changed_process_or_state_stops_or_starts_anything(before, after):
    steps = Pretend().deploy(built(before)).steps(built(after))

    for name in NAMES:
        was, now, kind = before[name], after[name], steps.get(f"box/{name}")
        match was["state"] == "enabled", now["state"]:
            case True, "enabled":
                assert (kind == "restart") == (was["args"] != now["args"])
                assert kind in ("restart", "update", None)
            case True, state:
                assert kind == {"disabled": "stop", "retired": "retire"}[state]
            case False, state:
                assert (kind == "start") == (state == "enabled")


def test_a_unit_that_was_written_after_a_retirement_goes_only_when_asked_for():
    host, fleet = Pretend(), box(old={"state": "retired"})
    host.set("box", "old", exists=True, running=True, hand_written=["/etc/systemd/system/old.service"])
    assert host.steps(fleet) == {"box/old": "retire"}

    host.set("box", "old", was_retired=True)

    assert host.steps(fleet) == {}
    assert "old.service was written after its retirement" in host.plan(fleet).hosts["box"].notes[0]
    assert host.steps(fleet, action="retire") == host.steps(fleet, overwrite=True) == {"box/old": "retire"}


def test_retiring_a_neighbour_changes_only_the_order_of_loading():
    def sharing(state):
        return box(a=llama(state=state, gpus=["rtx"]), b=llama(port=8001, gpus=["rtx"]))

    plan = Pretend().deploy(sharing("disabled")).plan(sharing("retired")).hosts["box"]

    assert [(step.kind, step.changes) for step in plan.steps if step.name == "b"] == [
        ("update", ("changed the order in which the services on its GPU load",))
    ]


@pytest.mark.parametrize(
    ("seen", "kind"),
    [
        ({"actual": Actual.STARTING}, "await"),
        ({"actual": Actual.UNHEALTHY, "remarks": ["HTTP 500"]}, "restart"),
        ({"actual": Actual.FAILED, "running": False}, "start"),
        ({"secrets_match": False}, "restart"),
        ({"boots": False}, "update"),
        ({"guard_missing": True}, "update"),
        ({"installed": False}, "update"),
    ],
)
def test_what_went_wrong_on_the_host_is_put_right_by_the_least_step(seen, kind):
    host = Pretend().deploy(fleet := box(a=llama()))
    host.set("box", "a", **seen)

    assert host.steps(fleet) == {"box/a": kind}


def test_a_hand_edit_is_refused_until_it_may_be_overwritten_but_can_be_stopped():
    host = Pretend().deploy(fleet := box(a=llama(), b=llama("disabled")))
    host.set("box", "a", drift=True, hand_written=["/etc/systemd/system/a.service.d/override.conf"])

    assert "override.conf" in refusals(host.plan(fleet))
    assert host.steps(fleet) == {}
    assert host.steps(fleet, overwrite=True) == {"box/a": "restart"}
    [stop] = host.plan(box(a=llama("disabled", args={"ctx-size": 1})), services=("a",)).hosts["box"].steps
    assert (stop.kind, stop.keeps_unit) == ("stop", True)


@pytest.mark.parametrize("state", ["enabled", "disabled"])
def test_a_strangers_unit_of_the_same_name_is_refused(state):
    host = Pretend()
    host.set("box", "ssh", exists=True, running=True, boots=True, actual=Actual.READY)

    assert "hostctl did not write" in refusals(host.plan(box(ssh=llama(state))))


def test_a_running_hand_written_unit_only_gets_the_guard():
    host = Pretend()
    fleet = box(mine={"state": "enabled", "managed": False})
    assert "has no unit mine.service" in refusals(host.plan(fleet))
    host.set(
        "box", "mine", exists=True, running=True, boots=True, actual=Actual.READY, hand_written=["/etc/mine.service"]
    )

    assert host.steps(fleet) == {"box/mine": "update"}
    record = host.deploy(fleet).record("box", "mine")
    assert record.ownership is Ownership.HAND_WRITTEN
    assert "ExecCondition=" in record.unit_text
    assert "ExecStart=" not in record.unit_text


def test_a_unit_that_is_handed_over_keeps_what_it_uses_and_is_restarted_when_taken_back():
    host = Pretend().deploy(box(a=llama(runtime="vllm", api_key="sk-kept")))
    written = host.record("box", "a")
    host.facts["python"] = "/opt/python3"
    for port in (8000, 8001):
        host.deploy(box(a={"state": "enabled", "managed": False, "port": port}))

    kept = host.record("box", "a").hand_over
    assert all(path in written.unit_text for path in (*kept.agent_paths, kept.secrets))
    assert kept.pin_by_index
    host.set("box", "a", installed=True)
    assert host.steps(box(a=llama(args={"ctx-size": 1}))) == {"box/a": "restart"}


def test_a_masked_unit_is_refused_and_a_static_one_is_noted():
    host, fleet = Pretend(), box(mine={"state": "enabled", "managed": False})
    host.set("box", "mine", exists=True, file_state="masked")
    assert "systemctl unmask mine" in refusals(host.plan(fleet))

    host.set("box", "mine", file_state="static")
    assert host.steps(fleet) == {"box/mine": "start"}
    assert "no [Install] section" in host.plan(fleet).hosts["box"].notes[0]


@pytest.mark.parametrize("keys", [{}, {"port": 8001}])
def test_nothing_starts_that_would_race_a_stopped_unit_at_the_next_boot(keys):
    large = llama(gpus=["rtx"], memory="20 GiB")
    host = Pretend().deploy(box(old=large))
    host.set("box", "old", running=False, actual=Actual.STOPPED)
    renamed, both = box(new=large | keys), box(new=large | keys, old=large | {"state": "disabled"})

    assert "run `hostctl retire box/old`" in refusals(host.plan(renamed))
    assert "which disables old" in refusals(host.plan(both, services=("new",)))
    assert host.steps(both) == {"box/new": "start", "box/old": "stop"}
    assert host.steps(box(new=large | keys, old={"state": "retired"})) == {"box/new": "start", "box/old": "retire"}
    assert host.steps(box(new=large | keys | {"ignore": ["boot-conflict"]})) == {"box/new": "start"}


@pytest.mark.parametrize(("cut_off", "steps"), [(False, {}), (True, {"box/a": "start"})])
def test_only_a_change_that_is_alive_keeps_others_out(cut_off, steps):
    host = Pretend()
    host.facts["changes"] = RecentChanges(
        under_way=UnfinishedChange(id="1", action="switch", by="ops", time="now", cut_off=cut_off)
    )

    assert host.steps(box(a=llama())) == steps


def test_a_hold_outlasts_a_deploy_and_refuses_an_enable():
    host, fleet = Pretend(), box(a=llama(gpus=["rtx"]))
    host.set("box", "a", hold="GPU rtx is held by ops")

    assert (host.steps(fleet), refusals(host.plan(fleet))) == ({}, "")
    assert host.plan(fleet).hosts["box"].notes == ["a: left as it is: GPU rtx is held by ops"]
    assert "held by ops" in refusals(host.plan(fleet, action="enable"))


def test_a_disabled_service_gets_its_unit_once_its_runtime_is_there():
    host, fleet = Pretend(), box(a=llama("disabled"))
    host.set("box", "a", missing=["/opt/llama-server"])
    assert (host.steps(fleet), host.plan(fleet).blockers) == ({}, {})

    host.set("box", "a", missing=["/srv/small.gguf"])
    assert host.steps(fleet) == {"box/a": "install"}


def test_two_services_on_one_port_keep_every_host_as_it_is():
    plans = Pretend().plan(fleet_of(box={"a": llama(), "b": llama()}, other={"c": llama()}))

    assert plans.changing == []
    assert "[port-conflict]" in plans.blockers["box"][0].message


def test_one_dead_rank_restarts_them_all_and_they_commit_together():
    host = Pretend().deploy(fleet := pipeline())
    host.set("worker", "p", running=False, actual=Actual.FAILED)

    assert host.steps(fleet) == {"head/p": "restart", "worker/p": "start"}
    assert host.plan(fleet).together == ["head", "worker"]
    assert [plan.change.decision_timeout_s for plan in host.plan(fleet).changing] == [900, 900]
    assert "head is unreachable or was left out" in refusals(host.plan(fleet, hosts=["worker"]))


def test_a_held_rank_leaves_its_pipeline_alone():
    host = Pretend().deploy(fleet := pipeline())
    host.set("worker", "p", running=False, actual=Actual.HELD, hold="held")
    host.set("head", "p", running=False, actual=Actual.FAILED)

    assert host.steps(fleet) == {}


def test_the_host_is_told_which_commit_the_plan_was_made_from():
    host = Pretend()
    host.facts["commit_number"] = 7

    assert host.plan(box(a=llama())).hosts["box"].change.commit_number == 7


def test_a_secret_travels_beside_the_change_and_only_when_it_is_new():
    host = Pretend().deploy(box(a=llama(api_key="sk-first")))
    fleet = box(a=llama(api_key="sk-first", start_timeout=5), b=llama(port=8001, api_key="sk-second"))

    change = host.plan(fleet).hosts["box"].change

    assert [step.name for step in change.steps] == ["a", "b"]
    assert change.steps[0].new.secrets == host.record("box", "a").secrets
    assert "sk-" not in json.dumps(encode(change))
    [(name, secrets)] = secrets_for_change(fleet, fleet.hosts["box"], change).items()
    assert (name, secrets.api_key) == ("b", "sk-second")


def test_changes_are_told_flag_by_flag():
    old = Launch(argv=["/bin/x", "--ctx", "1", "--gone", "--same", "a b"], env={"A": "1"}, user="a")
    new = Launch(argv=["/bin/x", "--ctx", "2", "--gone", "--same", "a b", "-n", "-1"], user="b")

    assert launch_differences(old, new) == ["--ctx 1 -> --ctx 2", "added -n -1", "removed A=1", "changed its user"]


def test_a_disabled_service_gets_its_unit_when_its_runtime_is_built_under_another_name(monkeypatch):
    for name in ("one", "twin"):
        monkeypatch.setitem(CATALOGUE["hostctl_runtimes"], name, {"engine": "vllm", "pip": "vllm==0.35.0"})
    fleet = box(on=llama(runtime="one"), off=llama("disabled", runtime="twin"))
    hosts = Pretend()
    hosts.facts["unmet"] = tuple(each.id for each in required_artifacts(fleet.hosts["box"], fleet.services()))

    assert hosts.steps(fleet) == {"box/on": "start", "box/off": "install"}
