"""A newer hostctl brings units and the agent up to date in place, and leaves what it has not proved pending."""

from dataclasses import replace

import pytest

from hostctl import engines
from hostctl.agent.messages.observation import Actual
from hostctl.cli.terminal import Terminal
from hostctl.deploy.plan.adoption import plan_adoption
from hostctl.deploy.plan.request import Request
from hostctl.deploy.units import render
from tests.unit.deploy.hosts import Pretend, box, llama, pipeline


@pytest.fixture
def upgrade(monkeypatch):
    """Makes hostctl one that has another guard, adds a flag and a variable, and asks more of a proof."""

    def upgrade_engine(engine):
        probe = engine.probe

        def stricter_probe(service):
            usual = probe(service)
            requests = [replace(request, body=request.body | {"strict": True}) for request in usual.completions]
            return replace(usual, completions=tuple(requests))

        monkeypatch.setattr(engine, "added_arguments", lambda service: ["--novel", "off"])
        monkeypatch.setattr(engine, "added_environment", lambda service: {"NOVEL": "1"})
        monkeypatch.setattr(engine, "probe", stricter_probe)

    def upgrade_hostctl():
        monkeypatch.setattr(render, "_GUARD_SCRIPT", "newer-guard")
        upgrade_engine(engines.engine_named("llamacpp"))
        upgrade_engine(engines.engine_named("vllm"))

    return upgrade_hostctl


def is_renewed(record):
    """Whether its launch, its unit and its proof are all the newer hostctl's. They must never be mixed."""
    signs = {"--novel" in record.launch.argv, "NOVEL" in record.launch.env, "--novel" in record.unit_text}
    signs |= {"strict" in request.body for request in record.probe.completions}
    [answer] = signs
    return answer


def test_the_same_hostctl_has_nothing_to_do_even_by_another_path_to_python():
    host = Pretend().deploy(fleet := box(a=llama()))
    host.facts["python"] = "/usr/bin/python3.12"

    assert host.plan(fleet).changing == []


def test_an_outdated_agent_alone_gives_a_deploy_with_no_steps():
    host = Pretend().deploy(fleet := box(a=llama()))
    host.facts["agent_is_outdated"] = True

    [plan] = host.plan(fleet).changing

    assert plan.observed.agent_is_outdated
    assert plan.change.steps == ()
    assert host.plan(fleet, action="enable", services=("a",)).changing == []


@pytest.mark.parametrize(("differs", "said"), [(False, "hostctl's agent"), (True, "where messages about outages go")])
def test_a_deploy_with_no_steps_says_what_it_updates(capsys, differs, said):
    host = Pretend().deploy(fleet := box(a=llama()))
    host.facts |= {"agent_is_outdated": True, "receiver_differs": differs}

    Terminal(dry_run=True, yes=False).show_plan(host.plan(fleet), [])

    assert capsys.readouterr().out == f"box\n  update   {said}\n"


def test_every_guard_is_renewed_in_place_and_the_rest_is_pending(upgrade):
    mine = {"state": "enabled", "managed": False, "runtime": "llama", "model": "small", "port": 8003}
    fleet = box(on=llama(), off=llama("disabled"), held=llama(port=8002), mine=mine)
    host = Pretend()
    host.set("box", "mine", exists=True, running=True, boots=True, actual=Actual.READY)
    host.deploy(fleet)
    host.set("box", "held", running=False, actual=Actual.HELD, hold="it is held")
    before = {name: host.record("box", name) for name in fleet.hosts["box"].services}
    upgrade()

    assert host.steps(fleet) == {f"box/{name}": "update" for name in before}
    assert host.plan(fleet).hosts["box"].notes == ["held: left as it is: it is held"]
    host.deploy(fleet)
    for name, old in before.items():
        new = host.record("box", name)
        assert "newer-guard" in new.unit_text
        assert "novel" not in new.unit_text.lower()
        assert replace(new, unit_text=old.unit_text) == old
    assert host.steps(fleet) == {}


@pytest.mark.parametrize("state", ["enabled", "disabled"])
def test_an_adopted_unit_gets_the_new_guard_and_stays_adopted(upgrade, state):
    fleet = box(a=llama(state))
    host = Pretend()
    observed = host.observe(fleet.hosts["box"])
    host.apply(plan_adoption(fleet, fleet.service("a"), observed, Request(), digest="abc", originals=[]))
    upgrade()

    assert host.steps(fleet) == {"box/a": "update"}
    record = host.deploy(fleet).record("box", "a")
    assert (record.ownership, record.adopted_digest) == ("adopted", "abc")
    assert "newer-guard" in record.unit_text
    assert host.steps(fleet) == {}


@pytest.mark.parametrize(
    ("observed", "kind"),
    [
        ({"running": False, "actual": Actual.FAILED}, "start"),
        ({"actual": Actual.UNHEALTHY}, "restart"),
        ({"actual": Actual.STARTING}, "await"),
    ],
)
def test_healing_uses_what_was_last_proved(upgrade, observed, kind):
    host = Pretend().deploy(fleet := box(a=llama()))
    host.set("box", "a", **observed)
    upgrade()

    assert host.steps(fleet) == {"box/a": kind}
    assert not is_renewed(host.deploy(fleet).record("box", "a"))


def test_a_restart_proves_what_was_pending_and_says_what_that_is(upgrade):
    host = Pretend().deploy(fleet := box(a=llama()))
    revision = host.record("box", "a").revision
    upgrade()

    plans = host.plan(fleet, action="restart", restart=("a",))

    assert plans.hosts["box"].steps[0].changes == ("added --novel off", "added NOVEL=1")
    assert is_renewed(host.apply(plans).record("box", "a"))
    assert host.record("box", "a").revision == revision
    assert host.steps(fleet) == {}


@pytest.mark.parametrize(("before", "after"), [(llama(), llama(args={"ctx-size": 1})), (llama("disabled"), llama())])
def test_a_change_by_the_user_proves_what_was_pending(upgrade, before, after):
    host = Pretend().deploy(box(a=before))
    upgrade()

    assert is_renewed(host.deploy(box(a=after)).record("box", "a"))


def test_the_users_own_variable_beats_one_that_hostctl_adds(upgrade):
    upgrade()

    assert Pretend().deploy(box(a=llama(env={"NOVEL": "mine"}))).record("box", "a").launch.env["NOVEL"] == "mine"


def test_the_users_own_health_path_is_updated_in_place_and_the_proof_stays_pending(upgrade):
    host = Pretend().deploy(box(a=llama()))
    upgrade()

    fleet = box(a=llama(health="/alive"))
    assert host.steps(fleet) == {"box/a": "update"}
    record = host.deploy(fleet).record("box", "a")
    assert record.probe.health == "/alive"
    assert not is_renewed(record)


def test_the_users_own_description_of_a_hand_written_unit_changes_its_proof():
    host = Pretend()
    host.set("box", "a", exists=True, running=True, boots=True, actual=Actual.READY)
    host.deploy(box(a={"state": "enabled", "managed": False, "port": 8000}))

    for name in ("first", "second"):
        host.deploy(box(a=llama(managed=False, served_name=name)))
        assert host.record("box", "a").probe.completions[0].body["model"] == name


@pytest.mark.parametrize(
    ("observed", "renewed"), [({"running": False, "actual": Actual.FAILED}, False), ({"secrets_match": False}, True)]
)
def test_the_ranks_of_a_pipeline_are_renewed_together_or_not_at_all(upgrade, observed, renewed):
    host = Pretend().deploy(fleet := pipeline(api_key="sk-head"))
    host.set("head", "p", **observed)
    upgrade()

    assert host.steps(fleet)["worker/p"] == "restart"
    host.deploy(fleet)
    assert [is_renewed(host.record(name, "p")) for name in ("head", "worker")] == [renewed, renewed]
