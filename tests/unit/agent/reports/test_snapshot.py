from hostctl.agent.gpus.occupancy import GpuProcess
from hostctl.agent.messages.cards import Holder
from hostctl.agent.messages.change import StepKind
from hostctl.agent.reports.snapshot import MOST_HOLDERS, group_holders, take_snapshot
from hostctl.agent.system.owners import Owner
from tests.unit.agent.fake_host import GPU, MODEL_MIB, own


def test_a_snapshot_has_the_cards_services_and_events_and_counts_restarts(fake_host, monkeypatch):
    monkeypatch.setattr("hostctl.agent.gpus.drivers.nvidia.read_busy_percent", lambda card: 40)
    fake_host.apply((StepKind.START, own("chat")))
    with fake_host.paths.events.open("a") as log:
        log.write('{"id": "torn')

    first = take_snapshot(fake_host.context, None)
    assert [(gpu.name, gpu.used_mib, gpu.busy_percent) for gpu in first.gpus] == [(GPU.name, MODEL_MIB, 40)]
    assert [(holder.unit, holder.memory_mib) for holder in first.gpus[0].holders] == [("chat.service", MODEL_MIB)]
    assert [(each.name, each.actual, each.restarts) for each in first.services] == [("chat", "ready", 0)]
    assert first.events[0].text.startswith("chat: ")
    assert take_snapshot(fake_host.context, first).services[0].restarts == 0

    fake_host.apply((StepKind.RESTART, own("chat", command="serve again")))
    fake_host.driver_problem = "it has fallen off the bus"
    second = take_snapshot(fake_host.context, first)
    assert second.services[0].restarts == 1
    assert second.gpus[0].used_mib is None
    assert "fallen off the bus" in second.gpus[0].problem


def test_holders_are_summed_by_unit_and_their_number_is_bounded():
    processes = [GpuProcess(Holder(n, 100 - n), Owner(unit=f"job{n}.service")) for n in range(40)]
    processes.append(GpuProcess(Holder(50, None), Owner(unit="job1.service")))
    processes.append(GpuProcess(Holder(51, 7), Owner(unit="job0.service")))

    sizes = {holder.unit: holder.memory_mib for holder in group_holders(processes)}

    assert len(sizes) == MOST_HOLDERS + 1
    assert (sizes["job0.service"], sizes["job1.service"]) == (107, None)
    assert sizes[""] == sum(100 - n for n in range(MOST_HOLDERS, 40))


def test_a_key_that_an_engine_repeats_is_masked(fake_host, monkeypatch):
    fake_host.apply((StepKind.START, own("chat")))
    said = "/health gives HTTP 401 (Bearer sk-0123456789abcdefghijklmn is wrong)"
    monkeypatch.setattr("hostctl.agent.services.endpoint.Endpoint.health_problem", lambda *arguments: said)
    monkeypatch.setattr("hostctl.agent.gpus.drivers.nvidia.read_busy_percent", lambda card: None)

    (remark,) = take_snapshot(fake_host.context, None).services[0].remarks

    assert "HTTP 401" in remark
    assert "0123456789" not in remark
