"""One host, built without Ansible."""

from hostctl import engines
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.host_settings import Connection
from hostctl.inventory.model.problems import InvalidInventory

CATALOGUE = {
    "hostctl_runtimes": {"llama": {"engine": "llamacpp", "path": "/opt/llama-server"}},
    "hostctl_models": {"small": {"path": "/srv/small.gguf"}},
    "hostctl_gpus": {"card": {"vendor": "nvidia"}},
}
CHAT = {"state": "enabled", "runtime": "llama", "model": "small", "port": 8000}


def _build(variables):
    builder = HostBuilder("h", CATALOGUE | {f"hostctl_{k}": v for k, v in variables.items()}, {}, engines.NAMES)
    return builder.build(Connection(address="h.example")), builder.problems


def host(**variables):
    built, problems = _build(variables)
    assert problems == []
    return built


def errors(**variables):
    return [f"{problem.subject}: {problem.message}" for problem in InvalidInventory(_build(variables)[1]).problems]
