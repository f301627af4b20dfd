"""A job run in this process, against the lab's hub on loopback."""

import json
import shutil

import pytest

from hostctl import engines
from hostctl.agent.prepare import download, progress, state, worker
from hostctl.deploy.plan.artifacts import needs_of
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Connection
from tests.lab import hub


@pytest.fixture(scope="session")
def hub_server(tmp_path_factory):
    servers = hub.serve(tmp_path_factory.mktemp("hub"))
    yield servers[0]
    for server in servers:
        server.shutdown()
        server.server_close()


class Site:
    def __init__(self, server, folder):
        self.hub, self.endpoint = server.folder, f"http://127.0.0.1:{server.server_port}"
        self.folder, self.home = folder, folder / "hf"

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

    def need(self, ignore=(), **model):
        variables = {
            "hostctl_hf_home": str(self.home),
            "hostctl_runtimes": {"r": {"engine": "command", "path": "/bin/true"}},
            "hostctl_models": {"m": model if "path" in model else {"hf": "org/repo", **model}},
            "hostctl_services": {"s": {"state": "enabled", "runtime": "r", "model": "m", "ignore": list(ignore)}},
        }
        host = HostBuilder("h", variables, {}, engines.NAMES).build(Connection(address="h"))
        (need,) = needs_of(host, host.services.values())
        return need

    def attempt(self, need, token=None):
        """What the job last told its followers."""
        worker.work(progress.Job(need["id"], self.endpoint, token), need)
        told = progress.progress_file(need["id"])
        return json.loads(told.read_text()) if told.exists() else {}

    def fetch(self, token=None, **model):
        need = self.need(**model)
        assert self.attempt(need, token).get("error") is None
        assert state.missing([need]) == []
        progress.progress_file(need["id"]).unlink(missing_ok=True)
        return self.home / "hostctl" / need.get("link", "")

    def refusal(self, token=None, **model):
        need = self.need(**model)
        error = self.attempt(need, token)["error"]
        assert state.missing([need]) == [need["id"]]
        progress.progress_file(need["id"]).unlink()
        return error

    def served(self):
        """The places that a unit could read a model from."""
        return list(self.home.glob("hostctl/*"))


@pytest.fixture
def site(hub_server, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "JOBS", tmp_path)
    monkeypatch.setattr(state, "RECORDS", tmp_path / "records")
    monkeypatch.setattr(download, "FIRST_PAUSE_S", 0.001)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.rmtree(hub_server.folder)
    hub_server.folder.mkdir()
    return Site(hub_server, tmp_path)
