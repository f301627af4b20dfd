"""A real vLLM on a lab host, with a small model for each kind of proof.

VLLM_CPU names an environment that has a CPU build of vllm[audio], made with Debian 12's /usr/bin/python3.
"""

import os
import platform
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from tests.integration.test_engine_surroundings import PEM, key_and_certificate
from tests.lab.assets import MODEL_REPOSITORY
from tests.lab.lab import Lab
from tests.lab.project import Project
from tests.real_engines.environments import FOLDER

MODELS = {
    "chat": MODEL_REPOSITORY,
    "transcriber": "openai/whisper-tiny",
    "classifier": "dslim/bert-base-NER",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
}
# vLLM needs this, and the lab's hosts lack it.
LIBNUMA = f"/usr/lib/{platform.machine()}-linux-gnu/libnuma.so.1"
SMALL = {
    "enforce-eager": True,
    "dtype": "float32",
    "max-model-len": 256,
    "max-num-seqs": 2,
    "max-num-batched-tokens": 2048,
}


@pytest.fixture(scope="module")
def host():
    for name, repository in MODELS.items():
        snapshot_download(
            repository, allow_patterns=["*.json", "*.txt", "model.safetensors"], local_dir=FOLDER / "models" / name
        )
    venv = str(Path(os.environ["VLLM_CPU"]).resolve())
    with Lab.borrowed() as lab:
        host = lab.host(
            "dankserver", mounts={venv: venv, "/srv/models": FOLDER / "models", LIBNUMA: Path(LIBNUMA).resolve()}
        )
        host.write(PEM, key_and_certificate())
        yield host


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.mark.parametrize("model", MODELS)
def test_it_is_deployed_and_proved(host, project, model):
    program = Path(os.environ["VLLM_CPU"]).resolve() / "bin/vllm"
    env = {"VLLM_CPU_KVCACHE_SPACE": 1, "VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": 1}
    service = {"state": "enabled", "runtime": "vllm", "model": model, "port": 8000, "api_key": "a-key"}
    project.inventory(
        {host: {"llm": service | {"args": SMALL | {"ssl-certfile": PEM}}}},
        hostctl_runtimes={"vllm": {"engine": "vllm", "path": str(program), "env": env}},
        hostctl_models={model: {"path": f"/srv/models/{model}"}},
    )

    deployed = project.hostctl("deploy", "--yes", expect=None, timeout=1200)

    assert deployed.returncode == 0, deployed.stderr + host.output("journalctl -u llm -o cat -n 400")
    (status,) = project.json("status")["hosts"][0]["services"]
    assert (status["actual"], status["url"]) == ("ready", "https://127.0.0.1:8000")
    assert host.output("curl -sk -o /dev/null -w %{http_code} https://127.0.0.1:8000/v1/models") == "401"
    print(host.output("journalctl -u llm -o cat | grep POST | tail -5"))
