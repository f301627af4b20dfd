"""What free-gpu stops."""

from hypothesis import given
from hypothesis import strategies as st

from hostctl.agent.gpus.freeing.free_plan import StopPlanner
from hostctl.agent.system.containers import ContainerDetails, ContainerRef
from hostctl.agent.system.owners import Owner
from tests.unit.agent.gpus.freeing.builders import gpu, on_gpu, service

BOX = ContainerRef("docker", "f" * 64)


def plan(target, *others, services=None, units=None, auto_remove=False):
    def read_unit(name, uid):
        return {"LoadState": "loaded", "ActiveState": "active"} | (units or {}).get(name, {})

    details = ContainerDetails("box", True, "image", {}, "always", auto_remove)
    return StopPlanner(services or {}, read_unit, lambda _: details).plan([target], [target, *others])


OWNERS = st.sampled_from([Owner("x.service"), Owner("y.service", 0), Owner(container=BOX), Owner(within="cron")])
HELD = st.lists(st.builds(on_gpu, OWNERS, st.integers(1, 5000), st.sampled_from(["python", "Xorg"])), max_size=5)


@given(HELD, HELD)
def test_each_holder_is_stopped_or_named_and_nothing_else_is_touched(here, elsewhere):
    target = gpu("a", *here)
    made = plan(target, gpu("b", on_gpu(Owner("other.service"), 9), *elsewhere))
    named = sum(each.holder.memory_mib for each in made.all_loose + made.all_desktop)
    assert named + sum(workload.memory_mib["a"] for workload in made.stops) == target.card.used_mib
    desktops = {owner.unit for owner, _, name in here + elsewhere if name == "Xorg"}
    assert not {workload.name for workload in made.stops} & {"other.service", "cron", *desktops}


def test_a_service_that_holds_nothing_yet_is_stopped_and_a_stopped_one_is_only_kept_off():
    services = service("asleep", "a") | service("off", "a") | service("elsewhere", "b")
    made = plan(gpu("a"), services=services, units={"off.service": {"ActiveState": "inactive"}})
    assert {workload.name: workload.running for workload in made.workloads.values()} == {
        "asleep.service": True,
        "off.service": False,
    }


def test_what_outlives_its_unit_is_loose():
    target = gpu("a", on_gpu(Owner("gone.service"), 20000))
    made = plan(target, units={"gone.service": {"ActiveState": "inactive"}})
    assert (made.stops, len(made.in_the_way(target))) == ([], 1)


def test_a_small_loose_process_is_not_in_the_way():
    target = gpu("a", on_gpu(Owner(), 300), on_gpu(Owner("x.service"), 9000))
    assert plan(target).in_the_way(target) == []


def test_a_socket_and_what_requires_the_unit_are_in_the_plan():
    units = {"x.service": {"TriggeredBy": "x.socket x.timer", "RequiredBy": "web.service multi-user.target"}}
    made = plan(gpu("a", on_gpu(Owner("x.service"), 9000)), units=units)
    follows = {workload.name: workload.follows for workload in made.stops}
    assert follows == {"x.service": None, "x.socket": "x.service", "web.service": "x.service"}


def test_a_container_run_with_rm_lasts_only_if_a_unit_runs_it():
    (alone,) = plan(gpu("a", on_gpu(Owner(container=BOX), 900)), auto_remove=True).stops
    _, in_unit = plan(gpu("a", on_gpu(Owner("x.service", container=BOX), 900)), auto_remove=True).stops
    assert (alone.lasting, in_unit.lasting, in_unit.run_by) == (False, True, "x.service")


def test_a_unit_that_spans_two_gpus_is_noted_on_both():
    wide = Owner("wide.service")
    (stopped,) = plan(gpu("a", on_gpu(wide, 900), on_gpu(wide, 100)), gpu("b", on_gpu(wide, 700))).stops
    assert stopped.memory_mib == {"a": 1000, "b": 700}
