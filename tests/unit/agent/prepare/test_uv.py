import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hostctl.agent.errors import AgentError
from hostctl.agent.prepare import uv
from hostctl.agent.prepare.job import ProgramFailed
from hostctl.deploy.plan.artifacts import required_artifacts
from tests.lab import standins
from tests.unit.engines.fleets import fleet_of, service


def test_uv_is_looked_for_where_the_runtimes_packages_are():
    given = ["--torch-backend=auto", "--index-url", "https://x", "--index-strategy", "y", "-f", "/w", "--no-index"]
    assert uv.index_options(given) == ["--extra-index-url=https://x", "--find-links=/w", "--no-index"]


class RecordingJob:
    """Runs programs as a job does, and keeps what it was told."""

    def __init__(self):
        self.warnings = []

    def warn(self, text):
        self.warnings.append(text)

    def run(self, step, command, env=None):
        done = subprocess.run(command, env=os.environ | (env or {}), capture_output=True, text=True)
        if done.returncode:
            raise ProgramFailed(f"{step} failed: {done.stderr}", done.stderr)


def build_vllm(tmp_path, monkeypatch, files, **changes):
    """Install a wheel with these files as the runtime of a service that has a GPU, with the real uv."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
    ((name, content),) = standins.wheel(
        "vllm", "0.35.0", {"torch.py": standins.TORCH, "vllm/__init__.py": ""} | files
    ).items()
    wheel = tmp_path / Path(name).name
    wheel.write_bytes(content)
    env = {
        "UV_CACHE_DIR": str(tmp_path / "cache"),
        "UV_PYTHON_INSTALL_DIR": str(tmp_path / "python"),
        "UV_OFFLINE": "1",
    }
    runtime = {"engine": "vllm", "pip": str(wheel), "env": env | {"UV_COMPILE_BYTECODE": "0"}}
    host = fleet_of(service("r", gpus=["a"]), hostctl_runtimes={"r": runtime}).hosts["h0"]
    (artifact,) = required_artifacts(host, host.services.values())
    job = RecordingJob()
    uv.make_environment(job, replace(artifact.source, folder=str(tmp_path / "env"), compiles_kernels=False, **changes))
    return job


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"vllm/_C.py": "raise ImportError('libcudart.so.13: cannot open shared object file')"}, "libcudart.so.13"),
        ({"torch.py": standins.TORCH.replace("True", "False")}, "2.14.0\\+cu130 can use no GPU"),
    ],
)
def test_a_build_that_could_not_start_fails(tmp_path, monkeypatch, files, words):
    with pytest.raises(AgentError, match=f"(?s){words}.*driver 580"):
        build_vllm(tmp_path, monkeypatch, files)


def test_the_hosts_python_stands_in_for_one_that_cannot_be_had(tmp_path, monkeypatch):
    (warning,) = build_vllm(tmp_path, monkeypatch, {}, pythons=("3.99",)).warnings
    assert "could not get Python 3.99" in warning


@pytest.mark.parametrize(("version", "is_used"), [("0.11.33", False), ("0.12.0", True), ("1.0.1", True)])
def test_an_old_uv_is_passed_over(tmp_path, monkeypatch, version, is_used):
    program = tmp_path / "uv"
    program.write_text(f"#!/bin/sh\necho uv {version}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(uv, "OWN_UV", tmp_path / "own")
    monkeypatch.setattr(uv, "_install_own_uv", lambda *_: "its own")
    assert uv._find_uv(RecordingJob(), []) == (program if is_used else "its own")
