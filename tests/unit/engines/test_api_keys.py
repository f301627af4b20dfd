"""Several keys on one service."""

import asyncio
import os
from unittest.mock import AsyncMock

import pytest

from hostctl.agent.middleware.hostctl_accept_keys import AcceptKeys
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


def test_vllm_gets_them_in_no_argument_or_file_since_it_would_log_those():
    native = launch("vllm", api_key=["first", "second"])

    assert values(native.argv, "--middleware") == ["hostctl_require_key.RequireKey", "hostctl_accept_keys.AcceptKeys"]
    assert "--config" not in native.argv
    assert "second" not in repr(native)
    open_image = launch("vllm-image", api_key=["first", "second"], ignore=["open-endpoint"])
    assert {"hostctl_accept_keys.AcceptKeys", f"PYTHONPATH={native.env['PYTHONPATH']}"} <= set(open_image.argv)


@pytest.mark.parametrize(
    ("sent", "seen"),
    [(b'bearer a "b" \\n', b"Bearer own"), (b"Bearer other", b"Bearer other"), (b"Bearer ", b"Bearer "), (b"", b"")],
)
def test_vllm_is_shown_its_own_key_for_any_of_the_list_and_for_no_other(monkeypatch, sent, seen):
    for name, value in secrets("vllm", ["own", 'a "b" \\n']).env.items():
        monkeypatch.setenv(name, value)
    server = AsyncMock()

    asyncio.run(AcceptKeys(server)({"type": "http", "headers": [(b"authorization", sent)]}, None, None))

    assert server.call_args.args[0]["headers"] == [(b"authorization", seen)]
    assert os.environ["VLLM_API_KEY"] == "own"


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
        ("sglang", {"api_key": "-b"}, "as a flag"),
        ("sglang", {"api_key": "a", "args": {"config": "/mine.yaml"}}, "s.args: SGLang takes one --config"),
    ],
)
def test_keys_that_an_engine_would_misread_are_refused(runtime, keys, fault):
    assert fault in faults(service(runtime, **{"api_key": ["a", "b"]} | keys))
