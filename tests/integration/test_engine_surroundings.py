"""What an engine needs around it, on stand-ins that fail without it. TLS and a prefix, on the real llama.cpp."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.lab import standins
from tests.lab.project import llama_service
from tests.lab.sources import ENDPOINT, Sources

NVIDIAS_IMAGE = "nvcr.io/nvidia/vllm:26.06-py3"
PEM = "/srv/tls.pem"
COMPILES = {"kv-cache-dtype": "fp8", "gpu-memory-utilization": 0.3}


def key_and_certificate():
    """The certificate is its own authority, and is for another name than the one that the proof connects to."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=llm.example")
    today = datetime.datetime.now(datetime.UTC)
    request = x509.CertificateBuilder(name, name, key.public_key(), 1, today, today + datetime.timedelta(days=1))
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (private + request.sign(key, hashes.SHA256()).public_bytes(pem)).decode()


def test_a_venv_nvidias_image_tls_and_a_prefix_all_deploy(lab, project):
    host = lab.host("dankserver", variant="full")
    standins.install(host, vllm="0.35.0")
    standins.make_image(host, "podman", NVIDIAS_IMAGE, "vllm")
    Sources(host).model("org/remote", f"cp {standins.CHECKPOINT}/* .")
    host.write(PEM, key_and_certificate())
    shared = {"state": "enabled", "model": "remote", "gpus": ["rtx3090"]}
    venv_args = COMPILES | {"trust-remote-code": True, "ssl-certfile": PEM}
    services = {
        "venv": shared | {"runtime": "venv", "port": 8000, "args": venv_args, "env": {"STANDIN_TASK": "transcribe"}},
        "image": shared | {"runtime": "image", "port": 8001, "args": COMPILES, "api_key": "s3cret"},
        "llama": llama_service(
            8002, args={"ctx-size": 512, "api-prefix": "/llm", "ssl-key-file": PEM, "ssl-cert-file": PEM}
        ),
    }
    runtimes = {
        "venv": {"engine": "vllm", "path": standins.VLLM},
        "image": {"engine": "vllm", "image": NVIDIAS_IMAGE, "container_engine": "podman"},
    }
    models = {"remote": {"hf": "org/remote"}}
    project.inventory({host: services}, hostctl_runtimes=runtimes, hostctl_models=models, hostctl_hf_endpoint=ENDPOINT)

    project.hostctl("deploy", "--yes")
    project.hostctl("restart", "image", "--yes")

    (status,) = project.json("status")["hosts"]
    assert {each["name"]: (each["actual"], each["url"]) for each in status["services"]} == {
        "venv": ("ready", "https://127.0.0.1:8000"),
        "image": ("ready", "http://127.0.0.1:8001"),
        "llama": ("ready", "https://127.0.0.1:8002/llm"),
    }
    assert host.output("journalctl -u image -o cat").count("Compiling kernels") == 1
    assert host.output("curl -s -o /dev/null -w %{http_code} --json {} 127.0.0.1:8001/invocations") == "401"
