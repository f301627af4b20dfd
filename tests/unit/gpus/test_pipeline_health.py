import pytest

from hostctl.agent.messages.observation import Actual
from hostctl.agent.messages.service import State
from hostctl.agent.messages.status import ServiceStatus
from hostctl.gpus.pipeline_health import judge_pipeline


def member(actual):
    return ServiceStatus(
        name="rank", managed=True, listen="127.0.0.1", port=None, gpus=(), wanted=State.ENABLED, actual=Actual(actual)
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("ready ready", "ready ready"),
        ("ready failed ready", "unhealthy unhealthy unhealthy"),
        ("ready stopped", "unhealthy unhealthy"),
        ("ready starting", "unhealthy unhealthy"),
        ("stopped ready", "unhealthy unhealthy"),
        ("ready held", "unhealthy held"),
        ("ready unknown", "unknown unknown"),
        ("starting ready", "starting starting"),
        ("stopped failed", "stopped failed"),
    ],
)
def test_a_pipeline_is_as_well_as_its_worst_member(before, after):
    members = {f"host/{rank}": member(actual) for rank, actual in enumerate(before.split())}
    assert [judged.actual for judged in judge_pipeline("pp", members).values()] == after.split()
