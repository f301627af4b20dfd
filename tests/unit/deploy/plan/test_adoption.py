from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import Ownership
from hostctl.deploy.plan.adoption import plan_adoption
from hostctl.deploy.plan.request import Request
from tests.unit.deploy.hosts import Pretend, box, llama

UNIT = "/etc/systemd/system/a.service"


def sharing(port, **keys):
    return llama(port=port, gpus=["rtx"], memory="1 GiB", **keys)


def test_an_adoption_leaves_the_unit_and_touches_only_the_order_of_its_neighbours():
    host = Pretend().deploy(box(b=sharing(8001), edited=sharing(8002)))
    host.set("box", "a", exists=True, running=True, boots=True, actual=Actual.READY, hand_written=(UNIT,))
    fleet = box(a=sharing(8000), b=sharing(8001), edited=sharing(8002, start_timeout=5), new=llama(port=8003))
    observed = host.observe(fleet.hosts["box"])

    plans = plan_adoption(fleet, fleet.service("a"), observed, Request(action="adopt"), digest="abc", originals=[UNIT])

    adopted, neighbour = plans.hosts["box"].change.steps
    assert (adopted.kind, adopted.archives, adopted.displaces) == ("update", (UNIT,), ())
    assert (adopted.new.ownership, adopted.new.adopted_digest) == (Ownership.ADOPTED, "abc")
    assert (neighbour.name, neighbour.kind, neighbour.new.loads_after) == ("b", "update", ("a",))

    host.apply(plans).set("box", "a", hand_written=(UNIT,))
    assert "box/a" not in host.steps(fleet)
    [restart] = host.plan(fleet, services=("a",), restart=("a",)).hosts["box"].change.steps
    assert (restart.kind, restart.new.ownership, restart.displaces) == ("restart", Ownership.MANAGED, (UNIT,))
