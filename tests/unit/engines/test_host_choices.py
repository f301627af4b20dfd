"""Companion files, limits and devices: what a launch leaves for its host to settle."""

import json

import pytest

from hostctl.deploy.plan.artifacts import required_artifacts
from hostctl.deploy.units.start_command import start_command
from hostctl.engines.memory import other_models
from tests.unit.engines.fleets import CATALOGUE, faults, fleet_of, launch, launches, pair, service, values

MODELS = CATALOGUE["hostctl_models"] | {
    "quant": {"hf": "org/big-GGUF", "quant": "Q6_K"},
    "vision": {"hf": "org/big-GGUF", "file": "m.gguf", "projector": "mm.gguf", "hf_home": "/home/me/hf"},
}
VULKAN = {"vulkan": {"engine": "llamacpp", "path": "/opt/vk/llama-server", "backend": "vulkan"}}


def started(runtime, **keys):
    return launches(service(runtime, **keys), hostctl_models=MODELS)[0]


def added_mounts(started):
    return [volume.split(":")[0] for volume in values(started.host_options, "--volume")]


def test_a_quant_is_loaded_through_links_that_the_host_follows():
    llama = started("llama", model="quant", draft="gguf")
    assert llama.links == [*values(llama.argv, "--model"), *values(llama.argv, "--mmproj")]
    assert values(llama.argv, "--model-draft") == ["/srv/gguf/m-00001-of-00002.gguf"]
    assert "--model ${HOSTCTL_FILE_0} --alias quant" in start_command(llama)
    assert "--mmproj ${HOSTCTL_FILE_1}" in start_command(llama)


@pytest.mark.parametrize(("args", "passed"), [({"mmproj": False}, []), ({"mm": "/srv/own.gguf"}, [])])
def test_the_users_own_flags_decide_about_the_projector(args, passed):
    assert values(started("llama", model="quant", args=args).argv, "--mmproj") == passed


def test_a_named_projector_and_a_draft_are_fetched_mounted_and_counted():
    entry = service("llama-image", model="vision", draft="quant")
    (host,) = fleet_of(entry, hostctl_models=MODELS).hosts.values()
    (image,) = launches(entry, hostctl_models=MODELS)

    models = {each.name: each.source.home for each in required_artifacts(host, host.services.values()) if each.is_model}

    assert models == {"vision": "/home/me/hf", "quant": "/mnt/hf"}
    assert values(image.argv, "--volume") == ["/mnt/hf:/mnt/hf:ro", "/home/me/hf:/home/me/hf:rw"]
    assert other_models(host.services["s"]) == ["its projector", "its draft"]


def test_a_draft_joins_the_speculative_settings_of_each_engine():
    vllm = started("vllm", draft="folder", args={"speculative-config": {"num_speculative_tokens": 3}})
    config = json.loads(values(vllm.argv, "--speculative-config")[-1])
    assert config == {"num_speculative_tokens": 3, "model": "/srv/folder"}
    assert values(started("sglang", draft="folder").argv, "--speculative-draft-model-path") == ["/srv/folder"]


@pytest.mark.parametrize(
    ("runtime", "keys", "mounts"),
    [
        ("llama-image", {"args": {"mmproj": "/p/mm.gguf", "log-file": "/p/log"}}, ["/p/mm.gguf"]),
        ("llama-image", {"args": {"md": "/d/d-00001-of-00002.gguf", "lora": "/a,/b c"}}, ["/d", "/a", "/b c"]),
        ("llama-image", {"env": {"LLAMA_ARG_CHAT_TEMPLATE_FILE": "/t.jinja"}}, ["/t.jinja"]),
        ("llama-image", {"args": {"mmproj": "/srv/folder/mm.gguf"}}, []),
        ("llama-image", {"args": {"mmproj": "/in/mm.gguf"}, "container": {"volumes": ["/out:/in"]}}, []),
        ("vllm-image", {"args": {"speculative-config": {"model": "/d"}, "lora-modules": "x=/l"}}, ["/d", "/l"]),
        ("sglang-image", {"args": {"speculative-draft-model-path": "org/draft"}}, []),
        ("vllm-image", {"model": "cached"}, ["/srv/hub"]),
    ],
)
def test_a_container_gets_every_file_that_its_engine_reads(runtime, keys, mounts):
    assert added_mounts(launch(runtime, **keys)) == mounts


def test_the_units_limits_reach_the_container_unless_run_args_state_them():
    unit = {"Service": {"LimitSTACK": "64M:infinity", "MemoryMax": "20G", "CPUQuota": "250%"}}
    docker = launch("vllm-image", unit=unit, container={"run_args": ["--ulimit", "nofile=9"]})
    limits = "--ulimit memlock=-1:-1 --ulimit stack=67108864:-1 --memory 20G --cpus 2.5"
    assert " ".join(docker.host_options) == limits
    assert start_command(docker).startswith("docker run $HOSTCTL_RUN_OPTIONS --rm ")


def test_podman_inherits_limits_and_is_told_only_of_the_two_that_it_sets_itself():
    assert launch("llama-image").host_options == []
    podman = launch("llama-image", unit={"Service": {"LimitNOFILE": 4096}})
    assert values(podman.host_options, "--ulimit") == ["nofile=4096:4096", "nproc=-1:-1"]


def test_only_ranks_get_infiniband():
    assert all("/dev/infiniband" in rank.host_options for rank in launches(*pair("vllm-image")))
    assert "/dev/infiniband" not in launch("vllm-image", gpus=["a"]).argv


def test_vulkan_is_pinned_unless_the_inventory_picks_a_card_itself():
    (vulkan,) = launches(service("vulkan", gpus=["radeon"]), hostctl_runtimes=VULKAN)
    assert (vulkan.pins_vulkan, values(vulkan.argv, "--device")) == (True, ["Vulkan0"])
    assert launch("comfy", gpus=["radeon"]).pins_vulkan
    assert not launch("comfy", gpus=["radeon"], env={"GGML_VK_VISIBLE_DEVICES": 1}).pins_vulkan
    assert not launch("comfy", gpus=["radeon"], args=["--device", "Vulkan1"]).pins_vulkan


def test_two_drafts_are_refused():
    assert "remove one of them" in faults(service("llama", draft="gguf", args={"md": "/d.gguf"}))
