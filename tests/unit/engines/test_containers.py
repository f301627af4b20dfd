"""An image runtime as a `run` command."""

import re

import pytest

from hostctl.check.rules.conflicts import share_a_port
from hostctl.engines import engine_of
from tests.unit.engines.fleets import faults, fleet_of, launch, launches, pair, service, values


def after_image(started):
    return started.argv[started.argv.index(started.container.image) + 1 :]


@pytest.mark.parametrize(
    ("runtime", "container", "start"),
    [
        ("llama-image", {}, "--model /srv/folder"),
        ("vllm-image", {}, "/srv/folder --served-model-name"),
        ("vllm-image", {"entrypoint": "vllm"}, "serve /srv/folder"),
        ("sglang-image", {}, "python3 -m sglang.launch_server --model-path"),
        ("sglang-image", {"entrypoint": "python3"}, "-m sglang.launch_server --model-path"),
    ],
)
def test_the_words_after_the_image_suit_its_entrypoint(runtime, container, start):
    assert " ".join(after_image(launch(runtime, container=container))).startswith(start)


def test_an_image_that_ignores_arguments_gets_none_and_is_asked_for_its_models_name():
    sealed = fleet_of(service("sealed")).service("s")
    assert after_image(launch("sealed")) == []
    assert "model" not in engine_of(sealed).probe(sealed).completions[0].body


@pytest.mark.parametrize(
    ("keys", "published", "bound"),
    [
        ({}, ["127.0.0.1:8000:8000"], "0.0.0.0"),
        ({"listen": "::1"}, ["[::1]:8000:8000"], "0.0.0.0"),
        ({"container": {"publish": False}}, [], "0.0.0.0"),
        ({"container": {"network": "host"}}, [], "127.0.0.1"),
    ],
)
def test_the_port_is_open_on_listen_only(keys, published, bound):
    argv = launch("vllm-image", **keys).argv
    assert (values(argv, "--publish"), values(argv, "--host")) == (published, [bound])


@pytest.mark.parametrize(
    ("runtime", "gpu", "option", "devices", "pin"),
    [
        ("vllm-image", "a", "--gpus", ["all"], "CUDA_VISIBLE_DEVICES"),
        ("llama-image", "a", "--device", ["nvidia.com/gpu=all", "CUDA0"], "CUDA_VISIBLE_DEVICES"),
        ("vllm-image", "radeon", "--device", ["/dev/kfd", "/dev/dri"], "ROCR_VISIBLE_DEVICES"),
    ],
)
def test_a_container_gets_its_vendors_devices_and_the_pin(runtime, gpu, option, devices, pin):
    argv = launch(runtime, gpus=[gpu]).argv
    assert values(argv, option) == devices
    assert pin in values(argv, "--env")


@pytest.mark.parametrize(
    ("keys", "volumes"),
    [
        ({"model": "hub"}, ["/mnt/hf:/mnt/hf:rw"]),
        ({"model": "gguf"}, ["/srv/gguf:/srv/gguf:ro"]),
        ({"model": "cached"}, ["/srv/hub:/srv/hub:ro", "/srv/hub/models--org--repo:/srv/hub/models--org--repo:ro"]),
        ({"container": {"volumes": ["/a:/b"]}}, ["/srv/folder:/srv/folder:ro", "/a:/b"]),
        ({"container": {"volumes": ["/srv/folder:/srv/folder/:z"]}}, ["/srv/folder:/srv/folder/:z"]),
    ],
)
def test_the_whole_model_is_mounted_once(keys, volumes):
    assert values(launch("llama-image", **keys).argv, "--volume") == volumes


@pytest.mark.parametrize(
    ("runtime", "container", "sizes"),
    [
        ("vllm-image", {}, ["16384m"]),
        ("llama-image", {}, []),
        ("llama-image", {"shm_size": "1 GiB"}, ["1024m"]),
        ("vllm-image", {"shm_size": "1 GiB", "ipc": "host"}, []),
    ],
)
def test_shared_memory(runtime, container, sizes):
    assert values(launch(runtime, container=container).argv, "--shm-size") == sizes


def test_an_unpublished_port_is_not_the_hosts():
    host = fleet_of(service("vllm-image", container={"publish": False})).hosts["h0"]
    hidden, native = host.services["s"], fleet_of(service("vllm")).service("s")
    assert host.url(hidden) is None
    assert not share_a_port(hidden, native)


def test_the_services_env_does_not_reach_the_client():
    started = launch("vllm-image", gpus=["a"], env={"DOCKER_HOST": "x"}, api_key="key")
    assert started.env == {}
    assert {"DOCKER_HOST=x", "VLLM_API_KEY"} <= set(values(started.argv, "--env"))


def test_only_a_network_of_the_users_own_is_created():
    networks = ("llm-net", "bridge", "host", "container:vpn")
    assert [len(launch("vllm-image", container={"network": name}).before) for name in networks] == [2, 1, 1, 1]


def test_the_ranks_of_a_pipeline_use_the_hosts_network():
    for started in launches(*pair("vllm-image")):
        assert (values(started.argv, "--network"), values(started.argv, "--publish")) == (["host"], [])


def test_the_container_is_labelled_and_its_image_is_never_pulled():
    started = launch("vllm-image")
    assert values(started.argv, "--label") == ["hostctl.unit=s.service"]
    assert values(started.argv, "--pull") == ["never"]
    assert re.fullmatch(r"localhost/hostctl:vllm-v1-\w+", started.container.image)


@pytest.mark.parametrize(
    ("runtime", "keys", "message"),
    [
        ("vllm", {"container": {"ipc": "host"}}, "is not an image"),
        ("vllm-image", {"container": {"run_args": ["--restart=always"]}}, "hostctl decides --restart itself"),
        ("vllm-image", {"container": {"run_args": ["--gpus", "1"]}}, "set gpus instead"),
        ("vllm-image", {"container": {"network": "none"}}, "nothing can reach its port"),
        ("sealed", {"args": {"seed": 1}}, "s.args: cannot reach the engine"),
        ("sealed", {"api_key": "key"}, "s.api_key: cannot reach the engine"),
    ],
)
def test_a_setting_that_would_be_lost_is_refused(runtime, keys, message):
    assert message in faults(service(runtime, **keys))
