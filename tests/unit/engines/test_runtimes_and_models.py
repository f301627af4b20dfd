"""Every runtime and model has a place that is known offline."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostctl import engines
from hostctl.engines.launch import build_launch, service_revision
from hostctl.engines.runtimes import place_name
from hostctl.inventory.model.build import HostBuilder
from hostctl.inventory.model.fleet import Fleet
from hostctl.inventory.model.host_settings import Connection

GPUS = {
    "rtx": {"vendor": "nvidia", "arch": "sm_86"},
    "a": {"vendor": "amd", "arch": "gfx1201", "pci": "0000:03:00.0"},
    "b": {"vendor": "amd", "arch": "gfx1201", "pci": "0000:07:00.0"},
}
FORK = {"engine": "llamacpp", "git": "https://git.example.org/my-fork.git", "ref": "v2"}
HUB_MODEL = {"hf": "org/repo", "file": "Q4/m.gguf"}


def builder(runtime, model, **keys):
    variables = {
        "hostctl_hf_home": "/mnt/hf",
        "hostctl_gpus": GPUS,
        "hostctl_runtimes": {"r": runtime},
        "hostctl_models": {"m": model},
        "hostctl_services": {"s": {"state": "enabled", "runtime": "r", "model": "m", "port": 8000, **keys}},
    }
    return HostBuilder("h", variables, {}, engines.NAMES)


def fleet_and_service(runtime=FORK, model=HUB_MODEL, **keys):
    host = builder(runtime, model, **keys).build(Connection(address="h"))
    return Fleet(hosts={"h": host}), host.services["s"]


def launch(*entries, **keys):
    return build_launch(*fleet_and_service(*entries, **keys))


def test_a_build_runs_with_its_own_libraries_first():
    started = launch(gpus=["a"], env={"LD_LIBRARY_PATH": "/mine"})
    folder, _, program = started.argv[0].rpartition("/")
    assert re.fullmatch(r"/opt/hostctl/runtimes/my-fork-v2-\w{10}/build/bin", folder)
    assert program == "llama-server"
    assert started.env["LD_LIBRARY_PATH"] == f"{folder}:/opt/rocm/lib:/mine"


def test_only_what_goes_into_a_build_gives_it_a_new_place():
    place = launch(gpus=["a"]).argv[0]
    assert launch(gpus=["a", "b"]).argv[0] == place
    assert launch(FORK | {"env": {"GPU_MAX_HW_QUEUES": 1}, "version": "b1"}, gpus=["b"]).argv[0] == place
    changes = [{"ref": "v3"}, {"cmake_args": ["-DX=1"]}, {"env": {"CXX": "clang++"}}]
    others = [launch(FORK | change, gpus=["a"]) for change in changes] + [launch(gpus=["rtx"]), launch()]
    assert len({place, *(other.argv[0] for other in others)}) == 6


@pytest.mark.parametrize(
    ("requirement", "folder", "program"),
    [
        ("my-tool==1.2", "my-tool-1.2", "my-tool"),
        ("my-tool[all] == 1.2", "my-tool-1.2", "my-tool"),
        ("my-tool>=1", "my-tool", "my-tool"),
        ("my-tool @ https://example.org/x.whl", "my-tool", "my-tool"),
        ("/srv/my_tool-1.2-py3-none-any.whl", "my-tool-1.2", "my-tool"),
        ("https://example.org/my_tool-1.2-py3-none-any.whl", "my-tool-1.2", "my-tool"),
    ],
)
def test_a_command_from_pip_is_named_after_its_package(requirement, folder, program):
    started = launch({"engine": "command", "pip": requirement})
    assert re.fullmatch(rf"/opt/hostctl/runtimes/{folder}-\w{{10}}/bin/{program}", started.argv[0])
    assert started.env["PATH"].startswith(started.argv[0].rpartition("/")[0] + ":/usr/local/sbin:")


def test_another_program_of_the_same_build_can_be_named():
    assert launch(FORK | {"program": "server"}).argv[0] == launch().argv[0].replace("llama-server", "server")


def test_a_hub_model_is_in_the_cache_and_each_revision_has_its_own_place():
    started = launch()
    assert re.fullmatch(r"/mnt/hf/hostctl/org--repo-main-\w{10}/Q4/m.gguf", started.argv[2])
    assert started.env["HF_HOME"] == "/mnt/hf"
    assert "-v2-" in launch(model=HUB_MODEL | {"revision": "v2"}).argv[2]
    with_checksum = fleet_and_service(model=HUB_MODEL | {"sha256": "a" * 64})
    assert service_revision(*with_checksum) == service_revision(*fleet_and_service())


@pytest.mark.parametrize(
    ("runtime", "model", "message"),
    [
        (FORK | {"ref": "--upload-pack=x"}, HUB_MODEL, "tag, branch or commit"),
        (FORK | {"git": "https://me:p@ss@git.example.org/fork"}, HUB_MODEL, ".netrc"),
        (FORK | {"git": f"https://{'t' * 40}@git.example.org/fork"}, HUB_MODEL, ".netrc"),
        ({"engine": "vllm", "pip": "vllm", "pip_args": ["--index=https://me:pw@example.org"]}, HUB_MODEL, ".netrc"),
        (FORK, HUB_MODEL | {"revision": "a/../../b"}, "tag, branch or commit"),
        (FORK, HUB_MODEL | {"file": "../m.gguf"}, "name of one file"),
        (FORK, HUB_MODEL | {"file": "*.gguf"}, "name of one file"),
        (FORK, {"hf": "org/repo", "sha256": "a" * 64}, "checksum of one file"),
        ({"engine": "command", "path": "/x", "program": "y"}, HUB_MODEL, "without pip or git"),
    ],
)
def test_names_that_lead_elsewhere_are_refused(runtime, model, message):
    reading = builder(runtime, model)
    reading.build(Connection(address="h"))
    assert [message in problem.message for problem in reading.problems] == [True]


@pytest.mark.parametrize("url", ["ssh://git@example.org:22/fork", "git@example.org:fork", "https://example.org:1/a@b"])
def test_a_url_with_no_secret_is_taken(url):
    assert "/opt/hostctl/runtimes/" in launch(FORK | {"git": url}).argv[0]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text())
def test_any_label_makes_one_plain_file_name(label):
    assert re.fullmatch(r"[A-Za-z0-9_.-]{11,171}", place_name(label, label))
