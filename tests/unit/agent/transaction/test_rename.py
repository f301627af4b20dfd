"""A rename is cut at every step. One name then has the process and all that was kept for it."""

from contextlib import suppress
from dataclasses import replace

import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.state.generations import read_generations
from hostctl.agent.state.store import read_committed
from hostctl.agent.transaction.run import change_command
from tests.unit.agent.fake_host import Cut, own
from tests.unit.agent.transaction.test_cuts import Story, begun_hosts


def rename(host):
    host.apply((StepKind.START, own("a", command="serve less")))
    host.apply((StepKind.RESTART, own("a")))
    (home := host.paths.state / "home/a").mkdir(parents=True)
    (home / "chats.db").touch()
    inherited = [replace(each, record=replace(each.record, name="b")) for each in read_generations(host.paths, "a")]
    leaving = host.make_step(StepKind.RETIRE, own("a", "retired"), becomes="box/b")
    arriving = host.make_step(StepKind.START, own("b"), formerly="box/a", inherited=tuple(inherited))
    return Story([leaving, arriving], {"a": "serve"}, {"b": "serve"})


@pytest.mark.exhaustive
def test_a_power_cut_anywhere_leaves_one_name_with_all_its_generations(tmp_path, monkeypatch):
    names = []
    for host, change, _ in begun_hosts(tmp_path, monkeypatch, rename):
        with suppress(Cut):
            change_command(host.context, [])
        if host.cut_at is not None:
            break
        host.boot()
        (name,) = read_committed(host.paths).services
        names.append(name)
        assert host.running() == {name: "serve"}
        kept = {each: [old.record.revision for old in read_generations(host.paths, each)] for each in "ab"}
        assert kept == {"a": [], "b": [], name: ["serve less", "serve"]}
        assert [file.parent.name for file in host.paths.state.glob("home/*/chats.db")] == [name]
        events = [event for event in host.events() if event["change"] == change.id]
        assert {event["outcome"] for event in events} == {"done" if name == "b" else "rolled-back"}
        assert {event["step"] for event in events} == {"remove", "start"}

    assert names == sorted(names)
    assert set(names) == {"a", "b"}
