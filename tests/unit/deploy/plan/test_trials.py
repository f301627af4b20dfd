from dataclasses import replace

import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.trials import TRY, Trial, TrialTerms
from hostctl.deploy import states
from hostctl.deploy.plan.request import Request
from hostctl.deploy.plan.trials import edits_for_keeping, fleet_for_trial, plan_keeping, plan_trial
from hostctl.errors import HostctlError
from tests.unit.deploy.hosts import Pretend, box, fleet_of, llama, pipeline, refusals


def sized(gib, port, state="enabled", **keys):
    return llama(state, gpus=["rtx"], memory=f"{gib} GiB", port=port, ignore=["no-gateway"], **keys)


SERVICES = {"old": sized(18, 8000), "small": sized(2, 8001), "new": sized(18, 8002, "disabled"), "cpu": llama(port=9)}


def trial_plan(hosts, fleet, name="new"):
    wanted, edits, idled = fleet_for_trial(fleet, fleet.service(name))
    terms = TrialTerms(service=name, duration_s=600, idled=idled)
    return plan_trial(wanted, edits, hosts.observe(fleet.hosts["box"]), Request(action=TRY), terms)


def on_trial():
    hosts = Pretend().deploy(box(**SERVICES))
    plan = trial_plan(hosts, box(**SERVICES))
    hosts.apply(plan)
    records = {step.name: step.new for step in plan.hosts["box"].change.steps}
    hosts.facts["trials"] = (
        Trial(service="new", duration_s=600, id="1", by="me", ends_at=0, until="2030-01-01T12:00:00Z", records=records),
    )
    return hosts


def keeping_plan(hosts, fleet):
    (trial,) = hosts.facts["trials"]
    service = fleet.service("new")
    edits = edits_for_keeping(fleet, service, trial)
    observed = hosts.observe(fleet.hosts["box"])
    return plan_keeping(states.with_edits(fleet, edits), service, edits, observed, Request(action=TRY), trial)


def kinds(plan):
    return {step.name: step.kind for step in plan.hosts["box"].change.steps}


def test_a_trial_stops_only_what_it_conflicts_with_and_brings_none_of_its_edits_in():
    hosts = Pretend().deploy(box(**SERVICES))
    plan = trial_plan(hosts, box(**SERVICES | {"old": sized(18, 8000, args={"c": 99})}))
    assert kinds(plan) == {"old": StepKind.STOP, "new": StepKind.START}
    assert plan.hosts["box"].change.steps[0].new.launch == hosts.record("box", "old").launch


def test_an_on_demand_neighbour_is_idled_unless_it_has_the_port_and_one_on_trial_stays_loaded():
    lazy = {"start": "on-demand"}
    fleet = box(a=sized(18, 8000, **lazy), b=sized(18, 8002, **lazy), new=sized(18, 8002, "disabled", **lazy))
    plan = trial_plan(Pretend().deploy(fleet), fleet)
    change = plan.hosts["box"].change
    assert (kinds(plan), change.trial.idled) == ({"b": StepKind.STOP, "new": StepKind.START}, ("a",))
    assert not change.steps[-1].new.on_demand


def test_what_cannot_be_tried_says_why():
    rank = llama(runtime="vllm", pipeline={"name": "p", "rank": 0})
    worker = rank | {"pipeline": {"name": "p", "rank": 1}}
    for fleet, name, cause in [
        (pipeline(), "head/p", "pipeline, which cannot be tried"),
        (fleet_of(box={"p": rank, "new": llama("disabled")}, other={"p": worker}), "new", "place of the pipeline p"),
        (box(new=llama()), "new", "enabled already"),
        (box(new=llama("retired")), "new", "is retired"),
    ]:
        with pytest.raises(HostctlError, match=cause):
            fleet_for_trial(fleet, fleet.service(name))


def test_a_deploy_leaves_a_trial_and_its_room_alone_says_so_and_goes_on_with_the_rest():
    fleet = box(**SERVICES | {"cpu": llama(port=10), "late": sized(1, 8003)})
    plan = on_trial().plan(fleet)
    assert kinds(plan) == {"cpu": StepKind.RESTART, "small": StepKind.UPDATE}
    assert sorted(plan.hosts["box"].notes) == [
        "late: left as it is: the trial of new has its place until 2030-01-01 12:00 UTC",
        "new: left as it is: on trial until 2030-01-01 12:00 UTC",
        "old: left as it is: the trial of new has its place until 2030-01-01 12:00 UTC",
    ]


def test_a_command_that_names_what_a_trial_concerns_is_refused_and_so_is_a_second_trial():
    hosts = on_trial()
    assert "try --end new" in refusals(hosts.plan(box(**SERVICES), action="restart", services=("old",)))
    assert "try --end new" in refusals(trial_plan(hosts, box(**SERVICES)))
    assert "try --end new" in refusals(trial_plan(hosts, box(**SERVICES, more=sized(1, 1, "disabled")), "more"))
    elsewhere = trial_plan(hosts, box(**SERVICES, more=llama("disabled", port=1)), "more")
    assert kinds(elsewhere) == {"more": StepKind.START}


def test_keeping_is_refused_where_it_would_take_a_restart():
    hosts = on_trial()
    assert kinds(keeping_plan(hosts, box(**SERVICES))) == {"old": StepKind.STOP, "new": StepKind.UPDATE}
    with pytest.raises(HostctlError, match="would take a restart"):
        keeping_plan(hosts, box(**SERVICES | {"new": sized(18, 8002, "disabled", args={"c": 99})}))
    hosts.services["box", "new"] = replace(hosts.services["box", "new"], actual=Actual.FAILED)
    with pytest.raises(HostctlError, match="only a trial that answers"):
        keeping_plan(hosts, box(**SERVICES))


def test_keeping_says_that_what_was_displaced_is_off_already():
    steps = keeping_plan(on_trial(), box(**SERVICES)).hosts["box"].steps
    assert [step.changes for step in steps if step.name == "old"] == [("stays off, since the trial of new is kept",)]
