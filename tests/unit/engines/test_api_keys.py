"""Several keys on one service."""

import subprocess

import pytest
import yaml

from hostctl.deploy.plan.manifest import secrets_by_service
from hostctl.history.scrub import known_secrets
from tests.unit.engines.fleets import faults, fleet_of, launch, revisions, service, values


def secrets(runtime, keys):
    fleet = fleet_of(service(runtime, api_key=keys))
    return secrets_by_service(fleet, fleet.hosts["h0"])["s"]


def test_llama_cpp_gets_them_in_its_variable_and_hostctl_sends_the_first():
    stored = secrets("llama", ["new", "old"])

    assert (stored.env, stored.api_key, stored.other_api_keys) == ({"LLAMA_API_KEY": "new,old"}, "new", ("old",))
    assert set(known_secrets(fleet_of(service("llama", api_key=["new", "old"])))) == {"new", "old"}


def test_vllm_gets_them_in_a_file_whatever_they_hold(tmp_path):
    keys = ['a "b": %s \\n #', "123"]
    native = launch("vllm", api_key=keys)
    *write, path = native.before[0]

    subprocess.run([*write, tmp_path / "keys.yaml"], env=secrets("vllm", keys).env, check=True)

    assert yaml.safe_load((tmp_path / "keys.yaml").read_text()) == {"api-key": keys}
    assert values(native.argv, "--config") == [path]
    assert f"{path}:{path}:ro" in launch("vllm-image", api_key=keys).argv
    assert "123" not in repr(native)


@pytest.mark.parametrize("runtime", ["llama", "vllm", "sglang"])
def test_a_list_of_one_is_that_key(runtime):
    assert revisions(service(runtime, api_key=["key"])) == revisions(service(runtime, api_key="key"))
    assert secrets(runtime, ["key"]) == secrets(runtime, "key")


@pytest.mark.parametrize(
    ("runtime", "keys", "fault"),
    [
        ("sglang", {}, "s.api_key: the engine sglang takes one key"),
        ("comfy", {}, "s.api_key: the engine command takes one key"),
        ("llama", {"api_key": ["a", "b,c"]}, "a comma"),
        ("llama", {"api_key": ["a", '"b']}, "a quote"),
        ("llama", {"api_key": ["a", "b\nc"]}, "HTTP header"),
        ("vllm", {"api_key": ["a", "-b"]}, "as a flag"),
        ("vllm", {"args": {"config": "/mine.yaml"}}, "s.args: vLLM takes one --config"),
    ],
)
def test_keys_that_an_engine_would_misread_are_refused(runtime, keys, fault):
    assert fault in faults(service(runtime, **{"api_key": ["a", "b"]} | keys))
