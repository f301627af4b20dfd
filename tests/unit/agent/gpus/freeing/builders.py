"""GPUs, services and workloads for the tests of the plans."""

from hostctl.agent.gpus.assignments import Assignment
from hostctl.agent.gpus.drivers import Card, Holder
from hostctl.agent.gpus.occupancy import HostGpu, classify_holder
from hostctl.agent.messages.holds import Workload
from hostctl.agent.messages.service import GpuSpec, Ownership, ServiceRecord, State


def on_gpu(owner, memory_mib, name="python"):
    """Return a process for `gpu`."""
    return owner, memory_mib, name


def gpu(name, *processes, unattributed=0):
    """Return a card of 32,000 MiB, whose processes have the PIDs 100, 101 and so on."""
    spec = GpuSpec(name=name, vendor="amd")
    classified = []
    for pid, (owner, memory_mib, program) in enumerate(processes, 100):
        classified.append(classify_holder(Holder(pid, memory_mib, name=program), owner, spec.idle_mib))
    holders = tuple(process.holder for process in classified)
    used = sum(holder.memory_mib for holder in holders) + unattributed
    card = Card("amd", name, total_mib=32000, used_mib=used, available_mib=32000 - used, holders=holders)
    return HostGpu(spec, card=card, processes=tuple(classified))


def service(name, *gpus, wanted=State.ENABLED):
    """Return one managed service, by the name of its unit."""
    record = ServiceRecord(
        name=name, managed=True, state=wanted, ownership=Ownership.MANAGED, start_timeout=900, drain_timeout=60
    )
    return {record.unit: Assignment(record, gpus, wanted)}


def workload(name, **fields):
    return Workload(name=name, label=name, **fields)
