"""The proof of servers that give no completion, against the stand-ins on loopback."""

import runpy
import threading
from pathlib import Path

import pytest

from hostctl.agent.services.endpoint import Endpoint
from hostctl.deploy.plan.manifest import build_manifest
from tests.lab import standins
from tests.unit.engines.fleets import fleet_of, service

STANDINS = Path(standins.__file__).parent


def failure_of_proof(engine, task, monkeypatch):
    monkeypatch.syspath_prepend(STANDINS)
    with runpy.run_path(STANDINS / f"{engine}.py")[engine.title()]("127.0.0.1", 0, "folder", None) as server:
        server.task = task
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        fleet = fleet_of(service(engine, port=server.socket.getsockname()[1]))
        try:
            return Endpoint(build_manifest(fleet, fleet.service("s")), None).failed_completion(30)
        finally:
            server.shutdown()


@pytest.mark.parametrize(("engine", "task"), [("vllm", "transcribe"), ("vllm", "classify"), ("sglang", "rerank")])
def test_a_model_is_proved_by_what_it_does(engine, task, monkeypatch):
    assert failure_of_proof(engine, task, monkeypatch) is None


@pytest.mark.parametrize(("engine", "status"), [("vllm", 404), ("sglang", 400)])
def test_a_server_that_does_nothing_is_not(engine, status, monkeypatch):
    assert failure_of_proof(engine, "nothing", monkeypatch).status == status
