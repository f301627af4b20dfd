"""What hostctl puts around vLLM and SGLang so that they start. None of it is in a revision."""

import pytest

from hostctl.agent.state.paths import Paths
from hostctl.agent.system.programs import SYSTEM_PATH
from hostctl.engines import engine_of
from hostctl.engines.flag_probe import flag_query_for
from hostctl.engines.names import service_url
from tests.unit.engines.fleets import fleet_of, launch, launches, service, values

NVIDIAS = {"r": {"engine": "vllm", "image": "nvcr.io/nvidia/vllm:26.06-py3"}}


@pytest.mark.parametrize("runtime", ["vllm", "vllm-python", "sglang"])
def test_a_venv_and_the_toolkit_lead_the_path(runtime):
    assert launch(runtime, gpus=["a"]).env["PATH"] == f"/opt/venv/bin:/usr/local/cuda/bin:{SYSTEM_PATH}"
    assert launch(runtime, env={"PATH": "/mine"}).env["PATH"] == "/mine"


def test_remote_code_goes_where_the_service_can_write():
    home = "/var/lib/hostctl/home/s/.cache/huggingface"
    assert launch("vllm", model="hub").env["HF_HOME"] == home
    assert launch("vllm", model="hub", user="ops").env["HF_HOME"] == "~/.cache/huggingface"
    assert launch("vllm", model="hub", user="root").env["HF_HOME"] == "/mnt/hf"
    shared = launch("sglang", model="hub", env={"HF_HOME": "/mnt/hf"}).env
    assert (shared["HF_HOME"], shared["HF_MODULES_CACHE"]) == ("/mnt/hf", f"{home}/modules")
    assert "HF_MODULES_CACHE=/tmp/huggingface-modules" in launch("vllm-image", model="hub", user="1000").argv


def test_compilers_are_limited_only_on_unified_memory():
    spark = {"gb10": {"vendor": "nvidia", "unified": True}}
    assert "MAX_JOBS=2" in launches(service("vllm-image", gpus=["gb10"]), hostctl_gpus=spark)[0].argv
    assert "MAX_JOBS" not in launch("vllm", gpus=["a"]).env


@pytest.mark.parametrize(
    ("container", "kept"),
    [
        ({}, ["/root/.cache", "/root/.triton"]),
        ({"volumes": ["/srv/k:/root/.cache/vllm"]}, ["/root/.cache", "/root/.triton"]),
        ({"volumes": ["/srv/k:/root/.cache/:z"]}, ["/root/.triton"]),
        ({"run_args": ["--mount", "type=bind,src=/k,dst=/root"]}, []),
    ],
)
def test_kernels_outlive_a_container_unless_the_user_mounts_their_folder(container, kept):
    volumes = values(launch("sglang-image", container=container).argv, "--volume")
    assert [volume.partition(":")[2] for volume in volumes if volume.startswith("hostctl-")] == kept


@pytest.mark.parametrize(("container", "command"), [({}, ["vllm", "serve"]), ({"entrypoint": "vllm"}, ["serve"])])
def test_nvidias_image_is_told_to_serve(container, command):
    entry = service("r", container=container)
    (started,) = launches(entry, hostctl_runtimes=NVIDIAS)
    fleet = fleet_of(entry, hostctl_runtimes=NVIDIAS)
    asked = flag_query_for(fleet, fleet.service("s")).command

    image = started.container.image
    assert started.argv[started.argv.index(image) + 1 : started.argv.index("/srv/folder")] == command
    assert asked[asked.index(image) + 1 :] == command


@pytest.mark.parametrize(
    ("runtime", "keys", "url"),
    [
        ("vllm", {"args": {"ssl-certfile": "/c"}}, "https://127.0.0.1:8000"),
        ("vllm", {"args": {"root-path": "/behind-a-proxy"}}, "http://127.0.0.1:8000"),
        (
            "llama",
            {"args": {"ssl-key-file": "/k", "ssl-cert-file": "/c", "api-prefix": "/x"}},
            "https://127.0.0.1:8000/x",
        ),
        ("llama", {"env": {"LLAMA_ARG_API_PREFIX": "/x"}}, "http://127.0.0.1:8000/x"),
    ],
)
def test_the_url_has_the_scheme_and_prefix_that_the_flags_give(runtime, keys, url):
    fleet = fleet_of(service(runtime, **keys))
    assert service_url(fleet.hosts["h0"], fleet.service("s")) == url


@pytest.mark.parametrize(
    ("requirement", "gpu", "pythons"),
    [
        ("vllm==0.35.0", "a", ("3.12", "3.13", "3.11")),
        ("vllm==0.35.0", "radeon", ("3.12",)),
        ("/srv/vllm-0.35.0-cp310-cp310-linux_x86_64.whl", "a", ("3.10",)),
        ("/srv/vllm-0.35.0-cp38-abi3-linux_x86_64.whl", "a", ("3.12", "3.13", "3.11")),
    ],
)
def test_the_python_suits_the_wheel(requirement, gpu, pythons):
    runtimes = {"r": {"engine": "vllm", "pip": requirement}}
    built = fleet_of(service("r", gpus=[gpu]), hostctl_runtimes=runtimes).service("s")
    assert engine_of(built).pythons(built) == pythons


def test_a_vllm_with_a_key_loads_the_middleware_that_guards_its_other_paths():
    folder = f"{Paths().agent_link}/hostctl/agent/middleware"
    native = launch("vllm", api_key="secret", env={"PYTHONPATH": "/mine"})

    assert values(native.argv, "--middleware") == ["hostctl_require_key.RequireKey"]
    assert native.env["PYTHONPATH"] == f"/mine:{folder}"
    assert {f"PYTHONPATH={folder}", f"{folder}:{folder}:ro"} <= set(launch("vllm-image", api_key="secret").argv)
    assert "--middleware" not in launch("vllm").argv
    assert "--middleware" not in launch("vllm", api_key="secret", ignore=["open-endpoint"]).argv
