from dataclasses import replace

from hostctl.agent.gpus.assignments import Assignment, assign_services
from hostctl.agent.gpus.drivers import Card
from hostctl.agent.gpus.occupancy import HostGpu
from hostctl.agent.messages.service import GpuSpec, Manifest, Ownership, ServiceRecord, State

CHAT = Manifest(
    name="chat",
    managed=True,
    state=State.ENABLED,
    gpus=(GpuSpec(name="a", vendor="amd", pci="03:00.0"),),
    start_timeout=900,
    drain_timeout=60,
)
DEPLOYED = ServiceRecord(**vars(CHAT), ownership=Ownership.MANAGED)
GPUS = (HostGpu(GpuSpec(name="renamed", vendor="amd"), card=Card("amd", "0000:03:00.0")),)


def test_a_service_is_on_the_card_that_it_was_deployed_to():
    edited = replace(CHAT, state=State.DISABLED, gpus=())
    found = assign_services([edited, replace(edited, name="new")], {"chat": DEPLOYED}, GPUS)
    assert found["chat.service"] == Assignment(DEPLOYED, ("renamed",), State.DISABLED)
    assert not found["new.service"].record.is_own


def test_of_what_the_inventory_no_longer_names_only_managed_services_count():
    hand_written = replace(DEPLOYED, name="own", managed=False, ownership=Ownership.HAND_WRITTEN)
    assert list(assign_services([], {"chat": DEPLOYED, "own": hand_written}, GPUS)) == ["chat.service"]
