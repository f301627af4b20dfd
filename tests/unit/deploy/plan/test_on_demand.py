import pytest

from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.observation import Actual
from hostctl.check.rules.conflicts import must_stop
from hostctl.check.rules.run import check_fleet
from tests.unit.deploy.hosts import Pretend, box, llama

IGNORED = ["no-gateway"]


def sized(gib, port=8000, **keys):
    return llama(gpus=["rtx"], memory=f"{gib} GiB", port=port, ignore=IGNORED, **keys)


def on_demand(gib=20, port=8000, **keys):
    return sized(gib, port, start="on-demand", **keys)


def deployed(entry, actual):
    hosts = Pretend().deploy(box(chat=entry))
    is_running = actual in (Actual.READY, Actual.STARTING, Actual.UNHEALTHY)
    hosts.set("box", "chat", actual=actual, running=is_running, boots="start" not in entry)
    return hosts


@pytest.mark.parametrize(
    ("before", "actual", "after", "kind"),
    [
        (on_demand(), Actual.IDLE, on_demand(), None),
        (on_demand(), Actual.READY, on_demand(), None),
        (on_demand(), Actual.STARTING, on_demand(), None),
        (on_demand(), Actual.HELD, on_demand(), None),
        (on_demand(), Actual.FAILED, on_demand(), StepKind.START),
        (on_demand(), Actual.UNHEALTHY, on_demand(), StepKind.RESTART),
        (on_demand(), Actual.IDLE, on_demand(args={"c": 99}), StepKind.START),
        (on_demand(), Actual.IDLE, on_demand(health="/other"), StepKind.START),
        (on_demand(), Actual.IDLE, on_demand(idle_timeout="never", aliases=["default"]), StepKind.UPDATE),
        (on_demand(), Actual.IDLE, on_demand(state="disabled"), StepKind.STOP),
        (on_demand(state="disabled"), Actual.STOPPED, on_demand(), StepKind.START),
        (sized(20), Actual.READY, on_demand(), StepKind.UPDATE),
        (sized(20), Actual.STOPPED, on_demand(), StepKind.UPDATE),
        (on_demand(), Actual.READY, sized(20), StepKind.UPDATE),
        (on_demand(), Actual.IDLE, sized(20), StepKind.START),
    ],
)
def test_only_what_is_new_changed_or_broken_is_proved(before, actual, after, kind):
    assert deployed(before, actual).steps(box(chat=after)).get("box/chat") == kind


def test_restart_proves_an_idle_one():
    steps = deployed(on_demand(), Actual.IDLE).steps(box(chat=on_demand()), action="restart", restart=("chat",))
    assert steps == {"box/chat": StepKind.START}


@pytest.mark.parametrize(
    ("enabled", "incoming", "leaving"),
    [
        ({"a": on_demand(20, 1), "b": on_demand(20, 2)}, on_demand(20), []),
        ({"a": on_demand(2)}, on_demand(2), ["a"]),
        ({"a": on_demand(20, 1), "b": sized(3, 2)}, on_demand(20), []),
        ({"a": on_demand(8, 1), "b": sized(3, 2), "c": sized(2, 3)}, on_demand(20), ["b"]),
        ({"a": on_demand(18, 1), "b": on_demand(10, 2), "c": sized(4, 3)}, sized(4), ["a"]),
    ],
)
def test_over_memory_one_conflicts_only_with_boot_services_and_over_a_port_with_any(enabled, incoming, leaving):
    host = box(**enabled, new=incoming).hosts["box"]
    assert [service.name for service in must_stop(host, [host.services["new"]])] == leaving


def test_check_finds_one_that_could_never_get_room():
    (finding,) = check_fleet(box(fixed=sized(8, 1), small=on_demand(15, 2), large=on_demand(20, 3)))
    assert (finding.code, finding.severity, finding.service) == ("gpu-conflict", "error", "large")
    assert "could never get room" in finding.message


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (sized(20), on_demand(), "changed start to on-demand"),
        (on_demand(), sized(20), "changed start to boot"),
        (on_demand(), on_demand(idle_timeout=5), "changed idle_timeout"),
    ],
)
def test_the_plan_names_only_the_key_that_was_changed(before, after, said):
    (step,) = deployed(before, Actual.READY).plan(box(chat=after)).hosts["box"].steps
    assert [change for change in step.changes if change.startswith("changed")] == [said]
