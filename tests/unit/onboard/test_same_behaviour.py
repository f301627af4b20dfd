"""An entry runs what its source ran, or is not written."""

from dataclasses import replace

import pytest

from hostctl.engines.launch import build_launch
from hostctl.inventory.model.fleet import Gpu, Host
from hostctl.inventory.model.host_settings import Connection, HostSettings
from hostctl.onboard.entries.devices import HostCards
from hostctl.onboard.entries.downloads import settle_with_host
from hostctl.onboard.entries.preview import preview_fleet
from hostctl.onboard.entries.service import draft_entry
from hostctl.onboard.parsers.imported import ImportContext
from hostctl.onboard.parsers.unit import UnitFile, import_unit
from tests.unit.onboard.reading import TWO_CARDS, drafted, read

SERVER = "/opt/llama-server"
LLAMA = f"{SERVER} -m /srv/m.gguf"
VLLM = "/opt/venv/bin/vllm serve org/m"
SGLANG = "/opt/venv/bin/python -m sglang.launch_server --model-path org/m"
HOST = Host(name="box", connection=Connection(address="box"), gpus=TWO_CARDS)


def launched(text, **source):
    """The command that hostctl would run for the text, as one line."""
    draft = drafted(text, **source)[1]
    fleet = preview_fleet(draft, HOST)
    return " ".join(build_launch(fleet, fleet.service(draft.name)).argv)


@pytest.mark.parametrize(
    ("command", "gpus", "words"),
    [
        (f"{LLAMA} -dev CUDA1 -devd CUDA1", ["right"], ["--device CUDA0 ", "-devd CUDA0"]),
        (f"{LLAMA} -dev CUDA1,CUDA0 -ot a=CUDA0,b=CUDA1,c=CPU", ["right", "left"], ["a=CUDA1,b=CUDA0,c=CPU"]),
        (f"{LLAMA} --device=CUDA1 --device-draft=CUDA0", ["right", "left"], ["--device=CUDA0 --device-draft=CUDA1"]),
        (f"LLAMA_ARG_DEVICE=CUDA1 {LLAMA} -otd x=CUDA0", ["right", "left"], ["x=CUDA1 --device CUDA0"]),
        (f"{LLAMA} -dev none --mmproj-device CUDA1", ["right"], ["-dev none --mmproj-device CUDA0"]),
        (f"CUDA_VISIBLE_DEVICES=1,0 {LLAMA} -devd CUDA1", ["right", "left"], ["-devd CUDA1"]),
    ],
)
def test_every_flag_that_names_a_card_follows_it(command, gpus, words):
    assert drafted(command)[1].service["gpus"] == gpus
    assert all(word in launched(command) for word in words)


def test_a_variable_that_names_a_card_follows_it():
    draft = drafted(f"MTMD_BACKEND_DEVICE=CUDA1 {LLAMA} -dev CUDA1")[1]
    assert (draft.service["gpus"], draft.service["env"]) == (["right"], {"MTMD_BACKEND_DEVICE": "CUDA0"})


@pytest.mark.parametrize("command", [f"{SGLANG} --base-gpu-id 1", f"{VLLM} --device-ids=1", f"{VLLM} --device cuda:1"])
def test_gpus_takes_the_place_of_a_pytorch_engines_own_choice(command):
    draft = drafted(command)[1]
    assert (draft.service["gpus"], draft.service.get("args")) == (["right"], None)


def test_an_unused_card_stays_where_flags_count_on_its_position():
    assert drafted(f"{LLAMA} -sm none -mg 1", {"right": 9000})[1].service["gpus"] == ["left", "right"]


@pytest.mark.parametrize(
    ("command", "gpus"),
    [
        (f"CUDA_VISIBLE_DEVICES=0 {LLAMA}", ["left"]),
        (f"{LLAMA} -dev CUDA1", ["right"]),
        (f"{LLAMA} -dev ROCm0", ["amd"]),
    ],
)
def test_each_vendor_counts_its_own_cards(command, gpus):
    cards = HostCards({"amd": Gpu(name="amd", vendor="amd", pci="0000:00:01.0"), **TWO_CARDS})
    assert draft_entry(read(command).services[0], "m", ImportContext(), cards).service["gpus"] == gpus


@pytest.mark.parametrize(
    ("command", "model"),
    [
        (f"{SERVER} -hf org/m:Q6_K", {"quant": "Q6_K"}),
        (f"LLAMA_ARG_HF_REPO=org/m {SERVER}", {"quant": "default"}),
        (f"{SERVER} -hf org/m -hff a.gguf", {"file": "a.gguf", "projector": "auto"}),
        (f"{SERVER} -hf org/m -hff a.gguf --no-mmproj", {"file": "a.gguf"}),
        (f"LLAMA_CACHE=/big {SERVER} -hf org/m:Q8_0", {"quant": "Q8_0", "hf_home": "/big"}),
        (f"HF_HOME=/big/hf {VLLM}", {"hf_home": "/big/hf"}),
        (f"HF_HOME=/small HF_HUB_CACHE=/big/hub {VLLM}", {"hf_home": "/big"}),
        (f"XDG_CACHE_HOME=/big {SGLANG}", {"hf_home": "/big/huggingface"}),
        (f"{VLLM} --download-dir /big", {"hf_home": "/big"}),
        ("docker run -v /big:/root/.cache/huggingface vllm/vllm-openai org/m", {"hf_home": "/big"}),
    ],
)
def test_a_download_keeps_its_quant_projector_and_cache(command, model):
    draft = drafted(command)[1]
    assert draft.model == {"hf": "org/m", **model}
    assert "LLAMA_ARG_HF_REPO" not in draft.service.get("env", {})
    assert f" {model.get('hf_home', '/var/lib/huggingface')}/" in launched(command)


@pytest.mark.parametrize(
    "command",
    [
        f"VLLM_USE_MODELSCOPE=True {VLLM}",
        f"SGLANG_USE_MODELSCOPE=true {SGLANG}",
        f"MODEL_ENDPOINT=https://modelscope.example/ {SERVER} -hf org/m",
        "docker run -v cache:/root/.cache/huggingface vllm/vllm-openai org/m",
    ],
)
def test_a_download_that_hostctl_cannot_do_is_left_to_the_engine(command):
    draft = drafted(command)[1]
    assert (draft.runtime["engine"], draft.model, "org/m" in draft.service["args"]) == ("command", {}, True)


def test_a_mirror_and_a_token_go_to_a_host_unless_it_has_another():
    draft = drafted(f"HF_ENDPOINT=https://mirror.example/ HF_TOKEN=hf_abcdefghijk {VLLM}")[1]
    variables = settle_with_host(draft, HOST, {})
    assert variables == {"hostctl_hf_endpoint": "https://mirror.example", "hostctl_hf_token": draft.references[0]}
    assert not draft.obstacles

    other = Host(name="box", connection=HOST.connection, settings=HostSettings(hf_endpoint="https://other.example"))
    assert "hostctl_hf_endpoint" not in settle_with_host(draft, other, {})
    assert "hostctl_hf_endpoint" in draft.obstacles[0]


@pytest.mark.parametrize(
    "line",
    [
        "Restart=on-failure",
        "Restart=no",
        "RestartSec=600",
        "RestartPreventExitStatus=1",
        "StartLimitBurst=1",
        "KillMode=none",
    ],
)
def test_no_directive_weakens_healing(line):
    draft = drafted(f"[Service]\n{line}\nNice=1\nExecStart={VLLM}\n")[1]
    assert draft.service["unit"] == {"Service": {"Nice": 1}}
    assert any(line in warning for warning in draft.warnings)


@pytest.mark.parametrize(
    "command",
    [
        "sudo cp /srv/llama-server-chat.service /etc/systemd/system/",
        "sudo systemctl restart llama-server",
        "sudo install -m 755 build/bin/llama-server /usr/local/bin/",
        "sudo -u me journalctl -u llama-server -f",
        "sudo docker logs llama-swap --tail 5",
        "sudo snap stop llama-server",
        "command -v llama-server",
        "tmux attach -t llama-server",
        "nohup ./llama-server-b1.tar.gz",
        "docker run ghcr.io/ggml-org/llama.cpp:server --version",
    ],
)
def test_a_command_that_only_mentions_an_engine_is_no_service(command):
    assert read(command).services == ()


@pytest.mark.parametrize(
    "wrapper", ["screen -S llama-server -dm", "sudo -u llama-server nice -n 5", "timeout 5 env A=1"]
)
def test_a_name_like_an_engines_does_not_hide_the_engine(wrapper):
    (service,) = read(f"{wrapper} {LLAMA}").services
    assert (service.program, service.args) == ((SERVER,), ("-m", "/srv/m.gguf"))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (f"{SERVER} -m models/m.gguf", "full path"),
        (f"{LLAMA} --mmproj eyes.gguf", "full path"),
        (f"numactl --interleave=all {LLAMA}", "wrapper"),
        (f"CUDA_VISIBLE_DEVICES=5 {LLAMA}", "selects 5"),
        (f"[Service]\nEnvironmentFile=/etc/gone\nExecStart={LLAMA}\n", "/etc/gone"),
        ("docker run -v ./m:/m vllm/vllm-openai org/m", "full path"),
        ("services: {a: {image: vllm/vllm-openai, command: org/m, networks: [x, y]}}", "further network"),
        ("services: {a: {image: vllm/vllm-openai, command: org/m, network_mode: 'service:vpn'}}", "neighbour"),
    ],
)
def test_what_would_run_otherwise_is_an_obstacle(source, cause):
    (obstacle,) = drafted(source)[1].obstacles
    assert cause in obstacle


def test_variables_that_only_wrote_flags_are_left_out():
    files = {"/etc/llm": "MODEL=/srv/m.gguf\nEXTRA=-c 9\nOMP_NUM_THREADS=4\nLOCK=/run/x\nMINE=1\n"}
    command = f"{SERVER} -m ${{MODEL}} $EXTRA -t ${{OMP_NUM_THREADS}} --path ${{LOCK}}"
    unit = f"[Service]\nEnvironmentFile=/etc/llm\nExecStartPre=/bin/rm -f ${{LOCK}}\nExecStart={command}\n"
    assert drafted(unit, files=files)[1].service["env"] == {"OMP_NUM_THREADS": 4, "LOCK": "/run/x", "MINE": 1}


def test_a_units_own_home_is_not_said_to_be_the_callers():
    files = {"/opt/run.sh": f"#!/bin/sh\nexec {SERVER} -m $HOME/m.gguf --port 1\n"}
    draft = drafted("[Service]\nExecStart=/opt/run.sh\n", files=files, path="/etc/systemd/system/a.service")[1]
    assert draft.model == {"path": "/root/m.gguf"}
    assert not any("your environment" in warning for warning in draft.warnings)


def test_a_secret_that_only_a_flag_takes_is_filled_in_at_the_start():
    draft = drafted(f"{SGLANG} --admin-api-key=s3cret-v4lue")[1]
    assert draft.service["args"] == ["--admin-api-key", {"secret": "ARG_ADMIN_API_KEY"}]
    assert draft.service["secret_env"]["ARG_ADMIN_API_KEY"].value == "s3cret-v4lue"


def test_neighbours_keep_the_name_and_the_port_by_which_they_reach_it():
    service = "image: ghcr.io/ggml-org/llama.cpp:server, command: -m /m/a.gguf --port 8080, container_name: brain"
    command = launched(f"name: ai\nservices: {{llm: {{{service}, ports: ['8001:8080'], volumes: ['/srv:/m']}}}}")
    for words in ("--network ai_default", "--network-alias llm", "=brain", "0.0.0.0:8001:8080", "--port 8080"):
        assert words in command


def test_a_quadlet_takes_names_and_paths_from_its_own_folder():
    files = {"/here/data.volume": "[Volume]\nVolumeName=exactly\n"}
    text = "[Container]\nImage=ollama/ollama\nVolume=data.volume:/a\nVolume=./b:/b\nNetwork=ai.network\n"
    container = drafted(text, files=files)[1].service["container"]
    assert (container["volumes"], container["network"]) == (["exactly:/a", "/here/b:/b"], "systemd-ai")


def test_a_users_unit_keeps_its_user_home_and_cache_and_no_target_of_that_user():
    text = f"[Unit]\nAfter=default.target\n[Service]\nExecStart={VLLM}\n[Install]\nWantedBy=graphical-session.target\n"
    (service,) = import_unit(UnitFile("a", (text,), home="/data/me", user="me"), ImportContext()).services
    draft = draft_entry(service, "a", ImportContext(), HostCards(TWO_CARDS))
    assert (draft.service["user"], draft.service["unit"]) == ("me", {"Service": {"WorkingDirectory": "/data/me"}})
    assert draft.model == {"hf": "org/m", "hf_home": "/data/me/.cache/huggingface"}


def test_a_file_that_a_mount_brings_is_not_looked_for_on_the_host():
    command = launched("docker run -v /srv:/m ghcr.io/ggml-org/llama.cpp:server -m /m/a.gguf --mmproj /m/eyes.gguf")
    assert "--volume /srv:/m " in command
    assert "--volume /m" not in command


@pytest.mark.parametrize(
    ("selection", "held", "is_refused"),
    [
        ("CUDA_VISIBLE_DEVICES=1", None, True),
        ("CUDA_VISIBLE_DEVICES=1", {"left": 9000}, False),
        ("CUDA_VISIBLE_DEVICES=GPU-bbbb", None, False),
        ("CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1", None, False),
    ],
)
def test_a_number_among_unlike_cards_is_refused_unless_it_is_certain(selection, held, is_refused):
    unlike = TWO_CARDS | {"right": replace(TWO_CARDS["right"], arch="sm_89")}
    (found,) = read(f"{selection} /opt/llama-server -m /srv/m.gguf").services

    draft = draft_entry(found, "chat", ImportContext(), HostCards(unlike, held))

    assert any("fastest first" in obstacle for obstacle in draft.obstacles) == is_refused
