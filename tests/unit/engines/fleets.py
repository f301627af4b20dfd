"""Small fleets, built without Ansible."""

from hostctl import engines
from hostctl.engines.launch import build_launch, service_revision
from hostctl.engines.rules import fleet_problems
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection

CATALOGUE = {
    "hostctl_hf_home": "/mnt/hf",
    "hostctl_gpus": {
        "a": {"vendor": "nvidia", "pci": "0000:01:00.0"},
        "b": {"vendor": "nvidia", "pci": "0000:02:00.0"},
        "radeon": {"vendor": "amd"},
    },
    "hostctl_runtimes": {
        "llama": {"engine": "llamacpp", "path": "/opt/llama/llama-server"},
        "vllm": {"engine": "vllm", "path": "/opt/venv/bin/vllm"},
        "vllm-python": {"engine": "vllm", "path": "/opt/venv/bin/python3.12"},
        "sglang": {"engine": "sglang", "path": "/opt/venv/bin/sglang"},
        "sglang-pip": {"engine": "sglang", "pip": "sglang==0.5.14"},
        "comfy": {"engine": "command", "path": "/opt/comfy/run"},
        "llama-image": {"engine": "llamacpp", "image": "example.org/llama:server", "container_engine": "podman"},
        "vllm-image": {"engine": "vllm", "image": "example.org/vllm:v1", "container_engine": "docker"},
        "sglang-image": {"engine": "sglang", "image": "example.org/sglang:v1"},
        "sealed": {"engine": "sglang", "image": "example.org/sealed:v1", "pass_args": False},
    },
    "hostctl_models": {
        "folder": {"path": "/srv/folder"},
        "gguf": {"path": "/srv/gguf/m-00001-of-00002.gguf"},
        "cached": {"path": "/srv/hub/models--org--repo/snapshots/abc"},
        "hub": {"hf": "org/repo"},
    },
}


def service(runtime, **keys):
    return {"state": "enabled", "runtime": runtime, "model": "folder", "port": 8000} | keys


def fleet_of(*services, **variables):
    """Each is the service `s` of a host of its own: h0 at 192.0.2.10, h1 at 192.0.2.11 and so on."""
    hosts = {}
    for number, entry in enumerate(services):
        own = CATALOGUE | variables | {"hostctl_services": {"s": entry}}
        builder = HostBuilder(f"h{number}", own, {}, engines.NAMES)
        hosts[builder.name] = builder.build(Connection(address=f"192.0.2.{10 + number}"))
        assert not builder.problems
    return Fleet(hosts=hosts)


def launches(*services, **variables):
    fleet = fleet_of(*services, **variables)
    assert fleet_problems(fleet) == []
    return [build_launch(fleet, member) for member in fleet.services()]


def launch(runtime, **keys):
    return launches(service(runtime, **keys))[0]


def revisions(*services):
    fleet = fleet_of(*services)
    return [service_revision(fleet, member) for member in fleet.services()]


def faults(*services):
    return "\n".join(f"{problem.subject}: {problem.message}" for problem in fleet_problems(fleet_of(*services)))


def pair(runtime, head=None, worker=None):
    """A pipeline's head and worker."""
    return (
        service(runtime, gpus=["a"], pipeline={"name": "p", "rank": 0}) | (head or {}),
        service(runtime, gpus=["a"], pipeline={"name": "p", "rank": 1}, port=None) | (worker or {}),
    )


def values(argv, flag):
    return [argv[index + 1] for index, word in enumerate(argv) if word == flag]
