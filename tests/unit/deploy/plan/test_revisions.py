"""Hosts store each service's revision, and a deploy restarts the service if it differs.

These are the figures that the first release computed. They must never change for the same inventory: whatever hostctl
wants to add to a launch goes through `Engine.added_arguments` and `Engine.added_environment`.
"""

from pathlib import Path

import pytest

from hostctl import engines
from hostctl.engines.launch import service_revision
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions

CATALOGUE = {
    "hostctl_hf_token": "hf_secret",
    "hostctl_gpus": {
        "a": {"vendor": "nvidia", "pci": "0000:01:00.0", "arch": "sm_86"},
        "b": {"vendor": "nvidia", "uuid": "GPU-1234"},
        "radeon": {"vendor": "amd", "arch": "gfx1201"},
    },
    "hostctl_runtimes": {
        "llama": {"engine": "llamacpp", "path": "/opt/llama-server"},
        "llama-git": {"engine": "llamacpp", "git": "https://git.example/llama.git", "ref": "b1", "env": {"CC": "cc"}},
        "llama-image": {"engine": "llamacpp", "image": "example.org/llama:server", "container_engine": "podman"},
        "vllm": {"engine": "vllm", "path": "/opt/venv/bin/python3"},
        "vllm-pip": {"engine": "vllm", "pip": "vllm==0.19.0"},
        "vllm-image": {"engine": "vllm", "image": "example.org/vllm:v1"},
        "sglang": {"engine": "sglang", "path": "/opt/venv/bin/sglang"},
        "sglang-pip": {"engine": "sglang", "pip": "sglang==0.5.14"},
        "sglang-image": {"engine": "sglang", "image": "example.org/sglang:v1"},
        "sealed": {"engine": "sglang", "image": "example.org/sealed:v1", "pass_args": False},
        "command": {"engine": "command", "path": "/opt/comfy/run"},
    },
    "hostctl_models": {"local": {"path": "/srv/m.gguf"}, "hub": {"hf": "org/repo", "revision": "v2"}},
}
ELABORATE = {
    "model": "hub",
    "gpus": ["a", "b"],
    "listen": "0.0.0.0",
    "api_key": "sk-secret",
    "args": {"seed": 1, "no-thing": True, "list": ["x", "é"], "json": {"a": 1}},
    "env": {"PATH": "/opt/bin", "B": 2},
    "secret_env": {"TOKEN": "secret"},
    "served_name": "chat",
    "user": "llm",
    "unit": {"Service": {"Nice": 5}, "Unit": {"After": ["a.service", "b.service"]}},
}
CONTAINER = {"network": "ai", "shm_size": "2 GiB", "volumes": ["/a:/b"], "entrypoint": "run", "run_args": ["--init"]}
BY_RUNTIME = {
    "llama": "f8c00c1c96b8 fa64a623ab72 7d48ca2891cc f8c00c1c96b8 710db79bdb34 700e252c9c5f",
    "llama-git": "93f0c9792efc 1b85485f7ec4 6bf55ff3bfe2 93f0c9792efc d0e0195400bf 5aaaeb47c3cc",
    "llama-image": "b4b5ff8952f7 a49d0bde11e1 15d43405cd00 d9008557b4d3 86c28f3fa686 4e8ab2be6c3f",
    "vllm": "0da338290153 af9f52102d89 81a77783b1c4 0da338290153 56b18a3982fe 19cd5cf94262",
    "vllm-pip": "d9d6dea92eef cf2b8216db06 66bc983d7531 d9d6dea92eef d2fb7c5c734f cab8fd1edc40",
    "vllm-image": "70bddcc0a8cf b9ac1ee9ddd5 66f93b1dfa50 ed521a358e6e 917dc720dcc1 c1b31a81091c",
    "sglang": "2cdfa302e66f 0adc87527bc0 1a44344b9763 2cdfa302e66f 96e6c6e75970 3900fec35257",
    "sglang-pip": "c25ca3c10f36 2adb0142aa07 7077a9835a00 c25ca3c10f36 6d6fd32fa2b8 f369eaaa7cc9",
    "sglang-image": "1954acf240db 5cbd403a3115 844abd68116c 461d4c4c0051 c947b65cee45 8d8651f2864e",
    "sealed": "2e3c5bf3ab1c 108c1669c6a0 c9a30f7b18b0 8e302c6e4c0d 6ffccf2289fe 2dcea80e8632",
    "command": "8254f04d1626 ab0ce9acbc8b f6c830e5eac1 8254f04d1626 c70457c8e6c0 945d48173082",
}
EXAMPLE_FLEET = {
    "dankserver/qwen38-pp-worker": "158252535c2d",
    "dankserver/vllm-qwen36": "e165c27a5206",
    "dankserver/vllm-qwen36-vision": "d9e50e1410ce",
    "dankserver/vllm-qwen36-yarn": "aa40ec2e9081",
    "dankserver/vllm-awq-qwen36": "46def1799492",
    "donherm/qwen36-q4-a": "30208b6569e8",
    "donherm/qwen36-q4-b": "d9f225222320",
    "donherm/qwen36-q4-512k": "3f350b5b01f9",
    "donherm/qwen36-q6": "ebb3f46ca4c3",
    "spark/qwen38-pp-head": "a8e464b48b24",
    "spark/sglang-qwen36": "6e1a4eb9b45d",
    "spark/sglang-qwen36-mtp": "8b68bda6774b",
    "spark/vllm-nvfp4-qwen36": "e36c8b2d8329",
}


def revisions(runtime):
    """Returns those of a plain service, one on AMD, an elaborate one, one with container settings, and two ranks."""
    plain = {"state": "enabled", "runtime": runtime, "model": "local", "port": 8000}
    services = {
        "plain": plain,
        "amd": plain | {"gpus": ["radeon"], "args": ["--flag", "two words"]},
        "elaborate": plain | ELABORATE,
        "odd:name": plain | {"container": CONTAINER},
        "head": plain | {"gpus": ["a"], "pipeline": {"name": "p", "rank": 0, "interface": "eth1"}},
        "worker": plain | {"gpus": ["b"], "port": None, "pipeline": {"name": "p", "rank": 1, "port": 7000}},
    }
    builder = HostBuilder("box", CATALOGUE | {"hostctl_services": services}, {}, engines.NAMES)
    fleet = Fleet(hosts={"box": builder.build(Connection(address="192.0.2.10"))})
    assert builder.problems == []
    return " ".join(service_revision(fleet, service) for service in fleet.services())


@pytest.mark.parametrize("runtime", BY_RUNTIME)
def test_each_kind_of_service_keeps_its_revision(runtime):
    assert revisions(runtime) == BY_RUNTIME[runtime]


def test_the_example_fleet_keeps_its_revisions():
    fleet = load_fleet(InventoryOptions(sources=(str(Path(__file__).parents[4] / "inventory"),)))

    assert {label: service_revision(fleet, fleet.service(label)) for label in EXAMPLE_FLEET} == EXAMPLE_FLEET
