"""What the ranks of a pipeline show together: their builds, and who started when."""

import re

import pytest

from hostctl.agent.messages.change import RankVersion
from hostctl.agent.messages.observation import RankTiming
from hostctl.deploy.plan.manifest import build_manifest
from hostctl.deploy.plan.ranks import late_workers, mixed_versions
from tests.unit.engines.fleets import fleet_of, pair


def manifests(*services):
    fleet = fleet_of(*services)
    return [build_manifest(fleet, service) for service in fleet.services()]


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
    query = manifests(*pair(runtime))[1].version_query
    assert " ".join(query.argv).startswith(command)
    assert re.search(query.pattern, printed, re.MULTILINE)[1] == build


def test_one_rank_can_waive_the_comparison_for_all():
    assert [each.version_query for each in manifests(*pair("vllm", {"ignore": ["pipeline-split"]}))] == [None, None]


def test_only_ranks_of_one_pipeline_are_compared():
    def rank(pipeline, build):
        return RankVersion(pipeline=pipeline, service=pipeline, version=build)

    assert mixed_versions({"a": [rank("p", "1"), rank("q", "2")], "b": [rank("p", "1")], "c": []}) is None
    assert (
        "a/q has 2, b/q has 3" in mixed_versions({"a": [rank("p", "1"), rank("q", "2")], "b": [rank("q", "3")]}).summary
    )


@pytest.mark.parametrize(
    ("started_s_ago", "clock", "late"),
    [
        pytest.param(130, 1000, [], id="it started before the head was proved"),
        pytest.param(50, 1000, ["worker"], id="it restarted since"),
        pytest.param(90, 960, [], id="its host was read 40 s earlier"),
        pytest.param(130, 5000, [], id="its host's clock is an hour ahead"),
    ],
)
def test_a_worker_is_late_only_by_both_measures(started_s_ago, clock, late):
    head = RankTiming(started_s_ago=130, proved_s_ago=100, clock=1000)
    worker = RankTiming(started_s_ago=started_s_ago, proved_s_ago=0, clock=clock)
    assert late_workers({"head": head, "worker": worker, "stopped": None}) == late
