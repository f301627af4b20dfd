"""The first plan for a host that hostctl 0.1 deployed, from the records and the inventory that it really stored."""

import pytest

from hostctl.agent.messages.observation import Actual
from hostctl.agent.state.paths import Paths
from hostctl.agent.state.secrets import read_secrets
from hostctl.agent.state.store import read_committed
from hostctl.deploy.plan.manifest import secrets_by_service
from hostctl.inventory.reading.load import load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from tests.lab.format1 import snapshot
from tests.lab.format1.story import HOST, RUNNING
from tests.unit.deploy.hosts import Pretend


@pytest.fixture
def fleet(tmp_path):
    snapshot.unpack_project(tmp_path / "project")
    inventory = tmp_path / "project/inventory"
    (inventory / "hosts.yml").write_text(f"gpu_hosts: {{hosts: {{{HOST}: }}}}")
    return load_fleet_with_secrets(InventoryOptions(sources=(str(inventory),)))


@pytest.fixture
def host(tmp_path, fleet):
    snapshot.unpack_host(tmp_path / "host")
    paths = Paths(tmp_path / "host")
    secrets = secrets_by_service(fleet, fleet.hosts[HOST])
    host = Pretend()
    host.facts["groups"] = ("render", "video")
    for name, record in read_committed(paths).services.items():
        host.set(HOST, name, record=record, exists=True, installed=record.is_own, boots=record.enabled)
        host.set(HOST, name, running=name in RUNNING, actual=Actual.READY if name in RUNNING else Actual.STOPPED)
        host.set(HOST, name, secrets_match=read_secrets(paths, record.secrets) == secrets.get(name))
    host.set(HOST, "batch", actual=Actual.HELD, hold="it is held")
    host.set(HOST, "old", was_retired=True)
    return host


def test_the_first_deploy_only_updates_in_place_and_the_second_does_nothing(fleet, host):
    before = {name: host.record(HOST, name) for name in (*RUNNING, "spare", "batch")}

    assert host.steps(fleet) == {f"{HOST}/{name}": "update" for name in before}

    host.deploy(fleet)
    for name, old in before.items():
        new = host.record(HOST, name)
        assert "/usr/local/lib/hostctl/agent guard" in new.unit_text
        assert "node-" not in new.unit_text
        for field in ("revision", "launch", "secrets", "ownership", "adopted_digest", "measured_mib", "loads_after"):
            assert getattr(new, field) == getattr(old, field), f"{name}: {field}"
    host.set(HOST, "batch", running=False, actual=Actual.HELD, hold="it is held")
    assert host.steps(fleet) == {}
