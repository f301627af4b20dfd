"""The steps of a rename and of a move, and what is left of them after a cut."""

from dataclasses import replace

from hostctl.agent.messages.generations import Generation
from hostctl.agent.messages.outcome import ChangeResult, Outcome, RecentChanges
from hostctl.deploy.plan.clients import describe_client_changes
from hostctl.deploy.plan.request import Request
from hostctl.history.last_change import news
from hostctl.inventory.model.fleet import Runtime
from hostctl.moving.plan import ServiceMove, inherit_generations, plan_move, split_into_stages
from tests.unit.deploy.hosts import Pretend, box, fleet_of, llama, pipeline, refusals


def moving(before, after, old, new):
    return ServiceMove(old=before.service(old), new=after.service(new), fleet=after, command="hostctl move it")


def stages(hosts, move, generations=()):
    observations = {name: hosts.observe(move.wanted.hosts[name]) for name in move.hosts}
    plan = plan_move(move, observations, inherit_generations(generations, move), Request(action="move"))
    assert refusals(plan) == ""
    assert plan.blockers == {}
    return split_into_stages(plan, move)


def steps(stage):
    return {f"{plan.host.name}/{step.name}": step.kind for plan in stage.changing for step in plan.change.steps}


def test_a_rename_is_one_change_that_leaves_nothing_for_the_next_deploy():
    small = llama(gpus=["rtx"], memory="4 GiB")
    before = box(chat=small, embed=small | {"port": 8001})
    after = box(talk=small, embed=small | {"port": 8001})
    hosts = Pretend().deploy(before)

    (stage,) = stages(hosts, moving(before, after, "chat", "talk"))

    assert steps(stage) == {"box/chat": "retire", "box/talk": "start", "box/embed": "update"}
    assert "restarts it" in stage.hosts["box"].notes[0]
    assert hosts.apply(stage).steps(after) == {}


def test_the_plan_says_that_a_plain_programs_home_stays_behind_on_another_host():
    def with_program(host, name):
        fleet = fleet_of(**{"box": {}, "other": {}, host: {name: llama()}})
        program = Runtime(name="webui", engine="command", path="/opt/webui")
        fleet.hosts[host].services[name] = replace(fleet.service(name), runtime=program, model=None, args=())
        return fleet

    def notes(host, name):
        before = with_program("box", "ui")
        last = stages(Pretend().deploy(before), moving(before, with_program(host, name), "ui", name))[-1]
        return " ".join(last.hosts["box"].notes)

    assert "/var/lib/hostctl/home/ui stays there" in notes("other", "ui")
    assert "stays there" not in notes("box", "web")


def test_renaming_a_rank_restarts_its_pipeline_as_one():
    before = pipeline()
    rank = llama(runtime="vllm", pipeline={"name": "p", "rank": 0})
    after = fleet_of(head={"q": rank}, worker={})
    after.hosts["worker"] = before.hosts["worker"]

    (stage,) = stages(Pretend().deploy(before), moving(before, after, "head/p", "q"))

    assert steps(stage) == {"head/p": "retire", "head/q": "start", "worker/p": "restart"}
    assert stage.together == ["head", "worker"]


def test_the_new_host_goes_first_with_the_generations_and_a_second_run_does_only_what_is_left():
    first = fleet_of(a={"chat": llama(args={"ctx-size": 512})}, b={})
    before = fleet_of(a={"chat": llama()}, b={})
    move = moving(before, fleet_of(a={}, b={"chat": llama(gpus=["rtx"], port=9000)}), "a/chat", "b/chat")
    hosts = Pretend()
    generations = [Generation(number=7, record=hosts.deploy(fleet).record("a", "chat")) for fleet in (first, before)]

    arrival, departure = stages(hosts, move, generations)

    assert [steps(arrival), steps(departure)] == [{"b/chat": "start"}, {"a/chat": "retire"}]
    (step,) = arrival.hosts["b"].change.steps
    assert [each.number for each in step.inherited] == [-2, -1]
    assert step.inherited[1].record.entry == step.new.entry
    assert step.inherited[0].record.entry["service"] == step.new.entry["service"] | {
        "args": generations[0].record.entry["service"]["args"]
    }
    assert [steps(stage) for stage in stages(hosts.apply(arrival), move)] == [{}, {"a/chat": "retire"}]


def test_status_names_the_line_until_the_inventory_has_the_move():
    before = box(chat=llama())
    move = moving(before, box(talk=llama()), "chat", "talk")
    last = ChangeResult(id="1", action="rename", by="me", time="noon", outcome=Outcome.DONE, relocation=move.relocation)

    def lines(fleet):
        return news(fleet, fleet.hosts["box"], RecentChanges(last=last), {})

    assert "still has box/chat as it was before. Run `hostctl move it` again" in lines(before)[1]
    assert lines(move.fleet) == []


def test_a_loopback_address_that_moves_is_not_said_to_change_to_itself():
    before = fleet_of(a={"chat": llama()}, b={})
    move = moving(before, fleet_of(a={}, b={"chat": llama()}), "a/chat", "b/chat")
    hosts = Pretend().deploy(before)
    observations = {name: hosts.observe(move.wanted.hosts[name]) for name in move.hosts}

    plan = plan_move(move, observations, inherit_generations((), move), Request(action="move"))

    said = describe_client_changes(plan, plan.hosts["a"])
    assert said == ["of chat: http://127.0.0.1:8000 will answer on b, and no longer on a"]
