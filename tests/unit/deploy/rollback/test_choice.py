from dataclasses import replace
from datetime import date

import pytest

from hostctl.agent.messages.going_back import HostPast
from hostctl.agent.messages.trials import Trial
from hostctl.deploy.plan.artifacts import required_artifacts
from hostctl.deploy.rollback.choice import choose_destination
from hostctl.deploy.rollback.losses import describe_refetches, require_paths
from hostctl.errors import HostctlError
from tests.unit.deploy.hosts import Pretend, box, llama, pipeline
from tests.unit.deploy.rollback.owner import Past, failed


def chat(size, **keys):
    return box(chat=llama(args={"ctx-size": size}, **keys))


def only(enabled, names="abc"):
    return box(**{name: llama("enabled" if name == enabled else "disabled") for name in names})


def after(*fleets, action="deploy"):
    past = Past()
    past.commit(fleets[0])
    for fleet in fleets[1:]:
        past.commit(fleet, action)
    return past


def settings(destination):
    return destination.goals[0].entry["service"]


def states(destination):
    return {goal.service.name: goal.state for goal in destination.goals}


def test_it_passes_over_a_new_secret_and_keeps_what_was_updated_in_place():
    today = chat(2, api_key="new-key", health="/up", aliases=["x", "y"])
    past = after(chat(1), chat(1, aliases=["x"]), chat(2, aliases=["x"], health="/up"))
    past.commit(chat(2, aliases=["x", "y"], health="/up"))
    past.commit(today)

    wanted = settings(past.choose(today, "chat"))

    assert wanted == {"state": "enabled", "runtime": "llama", "model": "small", "port": 8000} | {
        "args": {"ctx-size": 1},
        "aliases": ["x", "y"],
    }


def test_a_day_means_its_end():
    past = after(chat(1), chat(2), chat(3))

    sizes = [settings(past.choose(chat(3), "chat", date(2026, 8, day)))["args"]["ctx-size"] for day in (1, 2, 3, 9)]

    assert sizes == [1, 2, 3, 3]
    with pytest.raises(HostctlError, match=r"2026-07-31 or before.*oldest is from the deploy by me at 2026-08-01"):
        past.choose(chat(3), "chat", date(2026, 7, 31))


@pytest.mark.parametrize("action", ["switch", "deploy"])
@pytest.mark.parametrize("name", ["a", "b"])
def test_a_switch_is_reversed_from_either_side_even_to_a_new_service(action, name):
    past = after(only("a", "a"), only("b", "ab"), action=action)

    assert states(past.choose(only("b", "ab"), name)) == {"a": "enabled", "b": "disabled"}


def test_what_has_taken_its_place_since_makes_way():
    past = after(only("a"), only("b"), only("c"), action="switch")
    expected = {"a": "enabled", "b": "disabled", "c": "disabled"}

    assert states(past.choose(only("c"), "a")) == expected
    assert states(past.choose(only("c"), "a", date(2026, 8, 1))) == expected


def test_a_service_that_only_changed_in_the_same_deploy_stays():
    today = box(a=llama("disabled"), b=llama(port=8001))
    past = after(box(a=llama(), b=llama("disabled", port=8001)), today)

    assert states(past.choose(today, "a")) == {"a": "enabled"}


def test_a_retirement_is_undone_and_done_again():
    past = after(chat(1), box(chat={"state": "retired"}))
    destination = past.choose(box(chat={"state": "retired"}), "chat")
    assert (states(destination), settings(destination)["args"]) == ({"chat": "enabled"}, {"ctx-size": 1})

    assert states(past.choose(past.commit(chat(1), "rollback"), "chat")) == {"chat": "retired"}


def test_every_rank_of_a_pipeline_goes_back():
    today = pipeline(args={"max-model-len": 2})
    past = after(pipeline(args={"max-model-len": 1}), today)

    goals = past.choose(today, "worker/p").goals

    assert [goal.entry["service"].get("args") for goal in goals] == [{"max-model-len": 1}, None]


def test_edits_that_are_not_deployed_are_dropped_only_if_they_failed_or_a_day_is_named():
    past = after(chat(1), chat(2))

    with pytest.raises(HostctlError, match=r"never deployed: args.*--to today"):
        past.choose(chat(3), "chat")
    assert past.choose(chat(3), "chat", date(2026, 9, 1)).discards_edits
    past.failed["chat"] = failed("deploy")
    assert settings(past.choose(chat(3), "chat"))["args"] == {"ctx-size": 2}


def test_a_rollback_that_was_cut_is_tried_again():
    past = after(chat(1), chat(2))
    past.failed["chat"] = failed("rollback")

    assert settings(past.choose(chat(1), "chat"))["args"] == {"ctx-size": 1}


@pytest.mark.parametrize(
    ("fleets", "today", "message"),
    [
        ([only("a", "a")], only("a", "ab"), "kept no generation of b"),
        ([only("b", "b")], only("b", "b"), "no way back. `hostctl disable b`"),
        ([only("a", "ab")], only("a", "ab"), r"no way back\.$"),
        ([only("a", "ab"), only("b", "ab")], only("b", "b"), "a, which the switch .* has gone from the inventory"),
        ([only("a", "ab"), only("b", "ab")], box(a=llama("retired"), b=llama()), "box/a, .* has been retired since"),
    ],
)
def test_it_says_why_there_is_no_way_back(fleets, today, message):
    with pytest.raises(HostctlError, match=message):
        after(*fleets, action="switch").choose(today, "b")


@pytest.mark.parametrize(
    ("older", "message"),
    [
        ({"entry": None}, r"(?s)have gone.*--ctx-size 2 -> --ctx-size 1"),
        ({"managed": False}, "ran from a hand-written unit"),
    ],
)
def test_it_says_what_a_host_did_not_keep(older, message):
    past = after(chat(1), chat(2))
    first, second = past.generations["box", "chat"]
    past.generations["box", "chat"] = [
        replace(first, record=replace(first.record, **older)),
        replace(second, entry_before=None),
    ]

    with pytest.raises(HostctlError, match=message):
        past.choose(chat(2), "chat")


def test_a_move_is_taken_back_by_another_move():
    today = box(chat=llama(gpus=["rtx"]))

    with pytest.raises(HostctlError, match="`hostctl move` takes chat back"):
        after(box(chat=llama()), today, action="move").choose(today, "chat")


def test_it_says_that_a_later_rename_stays():
    past = after(chat(1), chat(2))
    generations = past.generations["box", "chat"]
    generations.append(
        replace(generations[-1], change="c3", action="rename", time="2026-08-03T12:00:00Z", entry_before=None)
    )

    destination = past.choose(chat(2), "chat")

    assert settings(destination)["args"] == {"ctx-size": 1}
    assert destination.notes == (
        "the later rename by me at 2026-08-03T12:00:00Z stays. `hostctl rename` takes that back",
    )


def test_it_waits_for_the_end_of_a_trial_that_has_its_place():
    fleet = only("a")
    trial = Trial(
        id="t", service="b", by="me", duration_s=60, ends_at=0, until="2026-08-02T12:00:00Z", records={"a": 0, "b": 0}
    )
    past = HostPast(commit_number=1, services={}, trials=(trial,))

    with pytest.raises(HostctlError, match=r"the trial of b has its place.*try --end b"):
        choose_destination(fleet, fleet.service("a"), {"box": past}, None)


def test_a_change_to_a_unit_template_is_not_passed_over():
    past = after(chat(1), chat(2))
    generations = past.generations["box", "chat"]
    generations.append(
        replace(
            generations[-1], change="c3", entry_before=None, record=replace(generations[-1].record, template_digest="t")
        )
    )

    with pytest.raises(HostctlError, match="hosts keep no templates"):
        past.choose(chat(2), "chat")


def test_a_path_that_has_gone_stops_it_and_an_image_is_fetched_again_with_a_warning():
    hosts = Pretend()
    hosts.set("box", "chat", missing=("/srv/small.gguf",))
    with pytest.raises(HostctlError, match=r"needs /srv/small\.gguf, which has gone from box"):
        require_paths(hosts.plan(chat(1)))

    fleet = chat(1)
    host = fleet.hosts["box"]
    image = replace(host.runtimes["llama"], path=None, image="llama:latest")
    host.services["chat"] = replace(host.services["chat"], runtime=image)
    hosts.facts["unmet"] = tuple(each.id for each in required_artifacts(host, host.services.values()))
    [warning] = describe_refetches(hosts.plan(fleet))
    assert "runtime llama that was proved has gone from box" in warning
    assert "llama:latest has moved on" in warning
