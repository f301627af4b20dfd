"""What restore-gpu brings back."""

from dataclasses import replace

from hostctl.agent.gpus.freeing.restore_plan import plan_starts, why_no_room
from hostctl.agent.messages.holds import Hold
from hostctl.agent.messages.service import State
from hostctl.agent.system.owners import Owner
from tests.unit.agent.gpus.freeing.builders import gpu, on_gpu, service, workload

HOLD = Hold("a", "0000:03:00.0", "alice", "2026-01-01T00:00:00Z", None)


def test_only_what_was_stopped_and_is_still_wanted_comes_back():
    on_a = {"a": 1}
    wide = workload("wide.service", memory_mib={"a": 1, "b": 1})
    hold = HOLD.with_workloads(
        [
            workload("plain.service", memory_mib=on_a),
            workload("was-off.service", memory_mib=on_a, running=False),
            workload("transient.service", memory_mib=on_a, lasting=False),
            wide,
            workload("dropped.service", memory_mib=on_a, service="dropped", wanted=State.ENABLED),
            workload("by-hand.service", memory_mib=on_a, service="by-hand", wanted=State.DISABLED),
        ]
    )
    services = service("dropped", "a", wanted=State.DISABLED) | service("by-hand", "a", wanted=State.DISABLED)
    other = replace(HOLD, gpu="b")

    plan = plan_starts([hold], {"b": other}, services, start=True)

    assert [each.name for each in plan.start] == ["plain.service", "by-hand.service"]
    assert plan.still_held == [(wide, other)]
    assert [each.name for each, _ in plan.leave] == ["transient.service", "dropped.service"]
    assert plan_starts([hold], {}, services, start=False).start == []


def test_nothing_comes_back_onto_a_card_that_has_no_room_for_it():
    training = gpu("a", on_gpu(Owner(), 20000, "train"))
    assert why_no_room(training, [workload("x", memory_mib={"a": 12000})]) is None
    assert "train (pid 100, 20000 MiB)" in why_no_room(training, [workload("x", memory_mib={"a": 12001})])
