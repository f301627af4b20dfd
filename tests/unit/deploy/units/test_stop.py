import re

import pytest

from tests.unit.deploy.hosts import Pretend
from tests.unit.engines.fleets import fleet_of, service

IMAGE = {"hostctl_runtimes": {"tool-image": {"engine": "command", "image": "example.org/tool:1"}}}
PATIENT = {"unit": {"Service": {"TimeoutStopSec": 300}}}


@pytest.mark.parametrize(
    ("fleet", "unit_waits", "container_waits"),
    [
        (fleet_of(service("llama")), "3", []),
        (fleet_of(service("vllm-image")), "90", ["3"]),
        (fleet_of(service("llama", **PATIENT)), "300", []),
        (fleet_of(service("comfy")), "90", []),
        (fleet_of(service("tool-image"), **IMAGE), "90", ["30"]),
    ],
)
def test_only_a_model_server_is_killed_soon_after_sigterm(fleet, unit_waits, container_waits):
    unit = Pretend().deploy(fleet).record("h0", "s").unit_text

    assert re.findall(r"TimeoutStopSec=(\d+)", unit)[-1] == unit_waits
    assert re.findall(r"stop -t (\d+)", unit) == container_waits
