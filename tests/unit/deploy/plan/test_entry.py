import json
from dataclasses import replace
from pathlib import Path

from hostctl import engines
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.engines.ports import with_picked_ports
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from tests.unit.deploy.hosts import Pretend, box, llama

EXAMPLE = Path(__file__).parents[4] / "inventory"


def read_back(service, host):
    """Returns the service that an inventory of only its stored entry gives."""
    entry = json.loads(json.dumps(resolved_entry(service)))
    gpus = {name: {"vendor": gpu.vendor, "uuid": f"GPU-{name}"} for name, gpu in host.gpus.items()}
    variables = {"hostctl_gpus": gpus, "hostctl_services": {service.name: entry["service"]}}
    for part in ("runtime", "model"):
        if part in entry:
            variables[f"hostctl_{part}s"] = {entry["service"][part]: entry[part]}
    builder = HostBuilder(host.name, variables, {}, engines.NAMES)
    restored = with_picked_ports(builder.build(host.connection)).services
    assert builder.problems == []
    return replace(restored[service.name], gpus=tuple(host.gpus[gpu.name] for gpu in restored[service.name].gpus))


def test_each_entry_of_the_example_fleet_gives_its_service_back():
    fleet = load_fleet(InventoryOptions(sources=(str(EXAMPLE),)))

    assert len(list(fleet.services())) > 10
    for service in fleet.services():
        expected = replace(service, extends=None, api_key=None, secret_env={})
        assert read_back(service, fleet.hosts[service.host]) == expected


def test_a_record_has_its_entry_written_out_and_without_secrets():
    parent = llama("disabled", args={"ctx-size": 512}, api_key="sk-hidden", secret_env={"TOKEN": "hidden"})
    host = Pretend().deploy(box(parent=parent, child={"state": "enabled", "extends": "parent", "memory": "2 GiB"}))

    assert host.record("box", "child").entry == {
        "service": llama(args={"ctx-size": 512}, memory="2048 MiB"),
        "runtime": {"engine": "llamacpp", "path": "/opt/llama-server"},
        "model": {"path": "/srv/small.gguf"},
    }
