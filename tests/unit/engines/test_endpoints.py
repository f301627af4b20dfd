"""`endpoints`, picked ports and `show --command`, from real inventory files."""

import json
import shlex

import pytest
import yaml
from click.testing import CliRunner

from hostctl.check.rules.run import check_fleet
from hostctl.cli.main import cli
from hostctl.deploy.plan.entry import resolved_entry
from hostctl.engines.ports import pick_port
from hostctl.inventory.model.problems import InvalidInventory
from hostctl.inventory.reading.load import load_fleet
from hostctl.inventory.reading.options import InventoryOptions
from tests.unit.deploy.hosts import CATALOGUE, llama

GATEWAY = {"listen": "0.0.0.0", "api_keys": {"me": "a-key"}}
CODER = llama(port=None, start="on-demand", idle_timeout="Never", aliases=["default"], health="/health")


@pytest.fixture
def inventory(tmp_path):
    def write(**variables):
        hosts = {name: {"ansible_host": "192.0.2.10"} | own for name, own in variables.items()}
        file = tmp_path / "hosts.yml"
        file.write_text(yaml.safe_dump(json.loads(json.dumps({"all": {"vars": CATALOGUE, "hosts": hosts}}))))
        return str(file)

    return write


def load(path):
    return load_fleet(InventoryOptions(sources=(path,)))


def run(path, *arguments):
    return CliRunner().invoke(cli, ["-i", path, *arguments], catch_exceptions=False).stdout


def test_a_model_is_listed_at_its_gateway_or_else_at_its_own_port(inventory):
    page = {"state": "enabled", "runtime": "sh", "port": 8188}
    path = inventory(
        box={"hostctl_gateway": GATEWAY, "hostctl_services": {"coder": CODER, "page": page, "off": llama("disabled")}},
        plain={"hostctl_services": {"chat": llama(aliases=["unused"])}},
    )

    models = json.loads(run(path, "endpoints", "--json"))["models"]

    assert [(each["name"], each["aliases"], each["host"], each["url"], each["key"]) for each in models] == [
        ("coder", ["default"], "box", "http://192.0.2.10:4000/v1", True),
        ("page", [], "box", "http://192.0.2.10:4000/upstream/page", True),
        ("chat", [], "plain", "http://127.0.0.1:8000/v1", False),
    ]
    assert run(path, "endpoints").splitlines()[1].endswith("yes  coder, default, small")
    command = shlex.split(run(path, "show", "coder", "--command"))
    assert "/opt/llama-server" in command
    assert "[Unit]" not in command
    assert command[command.index("--port") + 1] == str(pick_port("coder"))
    assert json.loads(run(path, "show", "coder", "--json"))["settings"]["idle_timeout"] == "never"
    assert "port" not in resolved_entry(load(path).service("coder"))["service"]


def test_a_picked_port_never_moves_since_that_would_restart_the_service():
    assert [pick_port(name) for name in ("chat", "coder")] == [27090, 24571]


def test_without_a_gateway_a_boot_service_needs_a_port_and_an_on_demand_one_is_a_finding(inventory):
    (finding,) = check_fleet(load(inventory(box={"hostctl_services": {"coder": CODER}})))
    assert (finding.code, finding.severity) == ("no-gateway", "error")
    ranked = llama(start="on-demand", pipeline={"name": "p", "rank": 0})
    with pytest.raises(InvalidInventory) as refusal:
        load(inventory(box={"hostctl_services": {"chat": llama(port=None), "ranked": ranked}}))
    assert "chat: needs a port" in str(refusal.value)
    assert "a pipeline cannot be on demand" in str(refusal.value)
