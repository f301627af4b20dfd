"""Each engine's command line, its secrets, and what it refuses."""

import shlex
import subprocess

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hostctl.engines import engine_of
from hostctl.engines.launch import secret_variables
from tests.unit.engines.fleets import faults, fleet_of, launch, launches, revisions, service, values


@pytest.mark.parametrize(
    ("runtime", "line"),
    [
        (
            "llama",
            "/opt/llama/llama-server --model /srv/folder --alias folder --host 127.0.0.1 --port 8000"
            " --device CUDA0,CUDA1 --metrics --seed 1",
        ),
        (
            "vllm",
            "/opt/venv/bin/vllm serve /srv/folder --served-model-name folder --host 127.0.0.1 --port 8000"
            " --tensor-parallel-size 2 --seed 1",
        ),
        (
            "sglang",
            "/opt/venv/bin/sglang serve --model-path /srv/folder --served-model-name folder --host 127.0.0.1"
            " --port 8000 --enable-metrics --tp-size 2 --seed 1",
        ),
        ("comfy", "/opt/comfy/run --seed 1"),
    ],
)
def test_the_whole_command_line(runtime, line):
    assert shlex.join(launch(runtime, gpus=["b", "a"], args={"seed": 1}).argv) == line


def test_a_python_is_given_the_engines_module():
    assert launch("vllm-python").argv[1:4] == ["-m", "vllm.entrypoints.cli.main", "serve"]
    assert launch("sglang-pip").argv[1:3] == ["-m", "sglang.launch_server"]


@pytest.mark.parametrize(("runtime", "args"), [("vllm", {"pp": 2}), ("sglang", ["--tensor-parallel-size=1"])])
def test_a_split_that_is_given_is_left_alone(runtime, args):
    argv = launch(runtime, gpus=["a", "b"], args=args).argv
    assert not {"--tensor-parallel-size", "--tp-size"} & set(argv)


def test_a_service_without_gpus_can_see_none():
    started = launch("llama")
    assert values(started.argv, "--device") == ["none"]
    assert started.env["CUDA_VISIBLE_DEVICES"] == started.env["ROCR_VISIBLE_DEVICES"] == ""


def test_env_overrides_an_engines_default():
    name = "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION"
    assert (launch("sglang").env[name], launch("sglang", env={name: 1}).env[name]) == ("0", "1")


def test_only_what_reaches_the_process_changes_the_revision():
    def revision(**keys):
        return revisions(service("vllm", **{"gpus": ["a"]} | keys))[0]

    assert revision(page="Notes", drain_timeout=1, memory="1 GiB", state="disabled") == revision()
    changes = [{"gpus": ["b"]}, {"port": 1}, {"env": {"A": 1}}, {"user": "me"}, {"api_key": "k"}, {"model": "hub"}]
    assert len({revision(), *(revision(**change) for change in changes)}) == 1 + len(changes)


@pytest.mark.parametrize("runtime", ["llama", "vllm", "sglang", "comfy", "llama-image", "vllm-image", "sglang-image"])
def test_secrets_are_named_and_never_written(runtime):
    entry = service(runtime, model="hub", api_key="s3cret-key", secret_env={"OTHER": "s3cret-other"})
    fleet = fleet_of(entry, hostctl_hf_token="s3cret-token")
    (started,) = launches(entry, hostctl_hf_token="s3cret-token")

    secrets = {name: secret.reveal() for name, secret in secret_variables(fleet, fleet.service("s")).items()}

    variable = engine_of(fleet.service("s")).key_variable
    assert secrets == {"HF_TOKEN": "s3cret-token", "OTHER": "s3cret-other", variable: "s3cret-key"}
    assert started.secret_names == sorted(secrets)
    assert "s3cret" not in repr(started)


def test_the_hubs_token_goes_only_to_a_model_from_the_hub():
    assert launches(service("vllm"), hostctl_hf_token="token")[0].secret_names == []


@settings(max_examples=15)
@given(st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1).map(str.strip).filter(bool))
@example("%s \\n $(id) `id` \"' #: {a}")
@example("0755")
def test_sglang_reads_its_key_intact_from_a_private_file(tmp_path_factory, key):
    started, file = launch("sglang", api_key="any"), tmp_path_factory.mktemp("key") / "key.yaml"
    ((*write, path),) = started.before

    subprocess.run([*write, file], env={"SGLANG_API_KEY": key}, check=True)

    assert values(started.argv, "--config") == [path] == [f"/run/{started.private_folder}/key.yaml"]
    assert yaml.safe_load(file.read_text()) == {"api-key": key, "log-level": "warning"}
    assert file.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("runtime", "keys", "message"),
    [
        ("vllm", {"model": None}, "needs a model"),
        ("sglang", {"port": None}, "needs a port"),
        ("sglang", {"health": "/up", "port": None}, "has no effect without port"),
        ("llama", {"args": {"m": "x"}}, "hostctl writes -m itself; set the key model instead"),
        ("vllm", {"args": ["--api_key=x"]}, "hostctl writes --api_key itself; set the key api_key instead"),
        ("vllm", {"model": "hub", "args": {"revision": "abc"}}, "give the model a revision"),
        ("sglang", {"args": {"enable-metrics": True}}, "hostctl writes --enable-metrics itself; remove it"),
        ("llama", {"args": {"c": 1, "ctx-size": 2}}, "c and ctx-size are the same flag"),
        ("llama", {"gpus": ["a", "radeon"]}, "mixes vendors"),
        ("llama", {"api_key": "one,two"}, "a comma as the start of a second key"),
        ("vllm", {"api_key": "two\nlines"}, "cannot be sent in an HTTP header"),
        ("sglang", {"api_key": "-dash"}, "starts with -"),
        ("sglang", {"api_key": "k", "args": {"config": "/etc/x.yaml"}}, "SGLang takes one --config"),
        ("sglang", {"served_name": "qwen:35b"}, "keeps the colon"),
        ("vllm", {"args": {"headless": True}}, "a headless worker has no HTTP port"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_out(runtime, keys, message):
    assert message in faults(service(runtime, **keys))
