"""Each command line that hostctl writes, against the flags that the real release's parser registers."""

from pathlib import Path

import pytest

from hostctl.engines import engine_named
from hostctl.engines.launch import engine_arguments
from hostctl.engines.sglang import engine as sglang
from hostctl.engines.vllm import engine as vllm
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from tests.lab.standins.common import flags_of
from tests.unit.engines.fleets import launches, pair

RELEASES = ["vllm-0.19.0", "vllm-0.35.0", "sglang-0.5.14", "sglang-1.0.1"]
EXAMPLE = Path(__file__).parents[3] / "inventory"
# A nightly image has no release, so it is held to the newest.
RELEASE_OF_RUNTIME = {
    "vllm==0.35.0": "vllm-0.35.0",
    "vllm/vllm-openai:v0.35.0": "vllm-0.35.0",
    "vllm/vllm-openai:cu130-nightly": "vllm-0.35.0",
    "lmsysorg/sglang:v0.5.14-cu130": "sglang-0.5.14",
}


def unknown(release, words):
    flags = engine_named(release.partition("-")[0]).flags.parse(words)
    assert flags
    return {flag.spelling for flag in flags} - flags_of(release)


@pytest.mark.parametrize("release", RELEASES)
def test_every_flag_that_hostctl_writes_exists(release):
    everything = {"gpus": ["a", "b"], "api_key": "key"}
    for started in launches(*pair(release.partition("-")[0], everything, everything)):
        assert unknown(release, started.argv) == set()


def test_every_flag_of_the_example_fleet_exists(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    fleet = load_fleet(InventoryOptions(sources=(str(EXAMPLE),)))
    services = [service for service in fleet.services() if service.runtime and service.runtime.engine != "llamacpp"]

    found = {
        service.name: unknown(RELEASE_OF_RUNTIME[service.runtime.pip or service.runtime.image], words)
        for service in services
        if (words := engine_arguments(fleet, service))
    }

    assert len(found) == 11
    assert not any(found.values()), found


def test_the_lists_lack_what_those_releases_dropped():
    assert unknown("vllm-0.19.0", ["--swap-space", "32", "--dtype", "auto"]) == {"--swap-space"}
    assert unknown("sglang-0.5.14", ["--disable-cuda-graph"]) == set()
    assert unknown("sglang-1.0.1", ["--disable-cuda-graph"]) == {"--disable-cuda-graph"}


def test_the_tables_of_spellings_are_the_releases_own():
    vllm_flags, sglang_flags = flags_of("vllm-0.35.0"), flags_of("sglang-0.5.14") | flags_of("sglang-1.0.1")
    assert {flag for short, name in vllm.SHORT.items() for flag in (f"-{short}", f"--{name}")} <= vllm_flags
    assert {f"--{name}" for name in sglang.ALIASES.values()} <= sglang_flags
    assert {f"--no-{name}" for name in sglang.NEGATABLE} == {flag for flag in sglang_flags if flag.startswith("--no-")}
