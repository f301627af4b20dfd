"""When a GPU is free, and what counts as the desktop."""

import pytest

from hostctl.agent.gpus.drivers import Card, Holder
from hostctl.agent.gpus.occupancy import HostGpu, classify_holder
from hostctl.agent.messages.failure import Failure
from hostctl.agent.messages.service import GpuSpec
from hostctl.agent.system.owners import Owner

SPEC = GpuSpec(name="card", vendor="amd", idle_mib=512)


@pytest.mark.parametrize(
    ("card", "assigned", "state"),
    [
        (Card("amd", None, used_mib=512), (), "free"),
        (Card("amd", None, used_mib=513), (), "busy"),
        (Card("amd", None, used_mib=0), (False, True), "busy"),
        (Card("amd", None, used_mib=0), (False, None), "unknown"),
        (Card("amd", None), (), "unknown"),
        (Card("amd", None, used_mib=0, problem=Failure("lost")), (), "unknown"),
        (None, (), "unknown"),
        (Card("nvidia", None, unified=True, used_mib=90000, holders=(Holder(1, 200),)), (), "free"),
        (Card("nvidia", None, unified=True, used_mib=90000, holders=(Holder(1, 600),)), (), "busy"),
        (Card("nvidia", None, unified=True, used_mib=90000, holders=(Holder(1, None),)), (), "unknown"),
    ],
)
def test_when_a_gpu_is_free(card, assigned, state):
    assert HostGpu(SPEC, card=card).state(assigned) == state


@pytest.mark.parametrize(
    ("held", "owner", "desktop"),
    [
        (Holder(1, 900, compute=True, name="gnome-shell"), Owner(), True),
        (Holder(1, 900, compute=False, name="firefox"), Owner(graphical=True), True),
        (Holder(1, 9000, compute=True, name="python"), Owner(graphical=True), False),
        (Holder(1, 9000, compute=False, name="llama-server"), Owner(within="session-3.scope"), False),
        (Holder(1, 100, compute=False, name="llama-server"), Owner("vulkan.service"), False),
    ],
)
def test_what_counts_as_the_desktop(held, owner, desktop):
    assert classify_holder(held, owner, 512).desktop is desktop
