"""What the ranks of a pipeline show together: their builds, and who started when."""

import re

import pytest

from hostctl.deploy.plan.manifest import manifest_of
from hostctl.deploy.plan.ranks import latecomers, mixed_builds
from tests.unit.engines.fleets import fleet_of, pair


def manifests(*services):
    fleet = fleet_of(*services)
    return [manifest_of(fleet, service) for service in fleet.services()]


@pytest.mark.parametrize(
    ("runtime", "command", "printed", "build"),
    [
        ("vllm", "/opt/venv/bin/vllm --version", "INFO 12-25 1.5 s\n0.19.0+cu130\n", "0.19.0"),
        ("vllm-python", "/opt/venv/bin/python3.12 -c", "0.20.0rc1.dev4\n", "0.20.0rc1.dev4"),
        ("sglang", "/opt/venv/bin/sglang version", "sglang version: 0.5.14\ngit revision: 1234567\n", "0.5.14"),
        ("vllm-image", "docker run --rm --pull never --network none --entrypoint python3", "0.35.0\n", "0.35.0"),
        ("llama", "/opt/llama/llama-server --version", "version: 1 (3c585b3)\nbuilt with GNU 14.3.0\n", "3c585b3"),
        (
            "llama-image",
            "podman run --rm --pull never --network none localhost/",
            "version: 9 (3c585b3aa)\n",
            "3c585b3",
        ),
    ],
)
def test_a_worker_is_asked_for_its_build(runtime, command, printed, build):
    query = manifests(*pair(runtime))[1]["build_query"]
    assert " ".join(query["argv"]).startswith(command)
    assert re.search(query["pattern"], printed, re.MULTILINE)[1] == build


def test_one_rank_can_waive_the_comparison_for_all():
    assert [each["build_query"] for each in manifests(*pair("vllm", {"ignore": ["pipeline-split"]}))] == [None, None]


def test_only_ranks_of_one_pipeline_are_compared():
    def rank(pipeline, build):
        return {"pipeline": pipeline, "service": pipeline, "build": build}

    assert mixed_builds({"a": [rank("p", "1"), rank("q", "2")], "b": [rank("p", "1")], "c": []}) is None
    assert "a/q has 2, b/q has 3" in mixed_builds({"a": [rank("p", "1"), rank("q", "2")], "b": [rank("q", "3")]})


@pytest.mark.parametrize(
    ("started_s_ago", "clock", "late"),
    [
        pytest.param(130, 1000, False, id="it started before the head was proved"),
        pytest.param(50, 1000, True, id="it restarted since"),
        pytest.param(90, 960, False, id="its host was read 40 s earlier"),
        pytest.param(130, 5000, False, id="its host's clock is an hour ahead"),
    ],
)
def test_a_worker_is_late_only_by_both_measures(started_s_ago, clock, late):
    head = {"timing": {"started_s_ago": 130, "proved_s_ago": 100, "clock": 1000}}
    worker = {"timing": {"started_s_ago": started_s_ago, "proved_s_ago": 0, "clock": clock}}
    assert latecomers({"head": head, "worker": worker, "stopped": {"timing": None}}) == ["worker"] * late
