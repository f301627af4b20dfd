"""The fake host, with models that the real job has downloaded from the lab's hub."""

from dataclasses import replace
from pathlib import Path

import pytest

from hostctl import engines
from hostctl.agent.disk.prune import prune
from hostctl.agent.disk.survey import report_disk
from hostctl.agent.messages.change import StepKind
from hostctl.agent.messages.disk import PruneRequest
from hostctl.disk.survey import disk_request
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection
from tests.unit.agent.fake_host import own
from tests.unit.agent.prepare.conftest import hub_server, site  # noqa: F401


class Owner:
    def __init__(self, host, cache):
        self.host = host
        self.site = cache
        self.declare()

    def declare(self, models=None, **services):
        """Each service is a model's keys, and perhaps `state` or `args`."""
        models = dict(models or {})
        entries = {}
        for name, keys in services.items():
            keys = dict(keys)
            entries[name] = {"state": keys.pop("state", "disabled"), "runtime": "r", "args": keys.pop("args", [])}
            if keys:
                models[name] = keys if "path" in keys else {"hf": "org/repo", **keys}
                entries[name]["model"] = name
        variables = {
            "hostctl_hf_home": str(self.site.home),
            "hostctl_runtimes": {"r": {"engine": "command", "path": "/bin/true"}},
            "hostctl_models": models,
            "hostctl_services": entries,
        }
        builder = HostBuilder("h", variables, {}, engines.NAMES)
        host = builder.build(Connection(address="h"))
        assert not builder.problems
        self.request = disk_request(Fleet(hosts={"h": host}), host)

    def run(self, kind, name, command, state="enabled"):
        result = self.host.apply((StepKind(kind), own(name, state, f"serve {command}")))
        assert result.outcome == "done"

    def items(self):
        return report_disk(self.host.context, self.request).items

    def item(self, path):
        (item,) = [item for item in self.items() if item.path == str(path)]
        return item

    def prune(self, approved=None, **changes):
        approved = approved or [item.path for item in self.items() if item.prunable]
        request = PruneRequest(inventory=replace(self.request, **changes), approved=tuple(approved), by="me")
        return prune(self.host.context, request)

    def blobs(self):
        return {blob.read_bytes() for blob in self.site.home.glob("hub/*/blobs/*")}

    def build(self, name):
        folder = Path(self.host.paths.root, "opt/hostctl/runtimes", name)
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/server").write_text("program")
        (folder / ".hostctl-built").touch()
        return folder


@pytest.fixture
def owner(fake_host, site):  # noqa: F811
    return Owner(fake_host, site)
