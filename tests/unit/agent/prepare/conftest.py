"""A job run in this process, against the lab's hub on loopback."""

import json
import shutil
from pathlib import Path

import pytest

from hostctl import engines
from hostctl.agent.context import Context
from hostctl.agent.messages.prepare import HubAccess
from hostctl.agent.prepare import download, worker
from hostctl.agent.prepare.job_files import JobFiles, JobOrder
from hostctl.agent.prepare.state import unmet_artifacts
from hostctl.agent.state.paths import Paths
from hostctl.deploy.plan.artifacts import required_artifacts
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.host_settings import Connection
from tests.lab import hub


@pytest.fixture(scope="session")
def hub_server(tmp_path_factory):
    servers = hub.serve(tmp_path_factory.mktemp("hub"))
    yield servers[0]
    for server in servers:
        server.shutdown()
        server.server_close()


class HostWithHub:
    def __init__(self, server, folder):
        self.hub = server.folder
        self.endpoint = f"http://127.0.0.1:{server.server_port}"
        self.folder = folder
        self.home = folder / "hf"
        self.context = Context(paths=Paths(folder))

    def publish(self, files, revision="main"):
        return hub.publish(self.hub, "org/repo", files, revision)

    def faults(self, **faults):
        (self.hub / "faults.json").write_text(json.dumps(faults))

    def requests(self, part=""):
        """Those since the last look."""
        log = self.hub / "requests.jsonl"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [request for request in map(json.loads, lines) if part in request["path"]]

    def artifact(self, ignore=(), **model):
        variables = {
            "hostctl_hf_home": str(self.home),
            "hostctl_runtimes": {"r": {"engine": "command", "path": "/bin/true"}},
            "hostctl_models": {"m": model if "path" in model else {"hf": "org/repo", **model}},
            "hostctl_services": {"s": {"state": "enabled", "runtime": "r", "model": "m", "ignore": list(ignore)}},
        }
        host = HostBuilder("h", variables, {}, engines.NAMES).build(Connection(address="h"))
        (artifact,) = required_artifacts(host, host.services.values())
        return artifact

    def is_met(self, artifact):
        return unmet_artifacts(self.context, [artifact]) == []

    def run_job(self, artifact, token=None):
        """Return what the job last told its followers."""
        files = JobFiles(self.context.paths, artifact.id)
        files.write_order(JobOrder(artifact, HubAccess(endpoint=self.endpoint, token=token)))
        worker.run(self.context, [artifact.id])
        return files.read_status()

    def fetch(self, token=None, **model):
        """Return the path that a unit would read the model by."""
        artifact = self.artifact(**model)
        assert self.run_job(artifact, token).failure is None
        assert self.is_met(artifact)
        return Path(model.get("path") or artifact.source.link)

    def refusal(self, token=None, **model):
        artifact = self.artifact(**model)
        failure = self.run_job(artifact, token).failure
        assert not self.is_met(artifact)
        return failure.message

    def served(self):
        """The places that a unit could read a model from."""
        return list(self.home.glob("hostctl/*"))


@pytest.fixture
def site(hub_server, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "FIRST_PAUSE_S", 0.001)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.rmtree(hub_server.folder)
    hub_server.folder.mkdir()
    return HostWithHub(hub_server, tmp_path)
