import json

import pytest

from hostctl.inventory.editing.yaml_text import VaultReference
from hostctl.onboard import import_
from hostctl.onboard.entries.preview import draft_problems
from hostctl.onboard.parsers import report
from tests.unit.onboard.reading import drafted, read

LLAMA = "/opt/llama-server -m /srv/m.gguf"


def test_the_flags_that_hostctl_writes_become_keys():
    _, draft = drafted(f"{LLAMA} --host=0.0.0.0 --port 9 -a chat --metrics -dev CUDA1 --api-key k -c 512 --no-mmap")

    assert (draft.runtime["path"], draft.model) == ("/opt/llama-server", {"path": "/srv/m.gguf"})
    assert draft.service == {
        "gpus": ["right"],
        "port": 9,
        "listen": "0.0.0.0",
        "api_key": VaultReference("vault_m_api_key"),
        "served_name": "chat",
        "args": {"c": 512, "no-mmap": True},
    }


@pytest.mark.parametrize(
    ("command", "held", "gpus"),
    [
        (LLAMA, None, ["left", "right"]),
        (f"CUDA_VISIBLE_DEVICES=1,0 {LLAMA} -dev CUDA1", None, ["left"]),
        (f"CUDA_VISIBLE_DEVICES= {LLAMA}", None, []),
        ("CUDA_VISIBLE_DEVICES=GPU-bb vllm serve org/m", None, ["right"]),
        ("vllm serve org/m -tp 2", None, ["left", "right"]),
        ("docker run --gpus '\"device=1\"' vllm/vllm-openai org/m", None, ["right"]),
        ("docker run vllm/vllm-openai org/m", None, []),
        (f"{LLAMA} -dev CUDA0", {"left": 200, "right": 9000}, ["right"]),
        (f"{LLAMA} -ngl 99", {}, []),
    ],
)
def test_the_cards_are_those_selected_unless_others_are_seen_to_be_held(command, held, gpus):
    assert drafted(command, held)[1].service["gpus"] == gpus


@pytest.mark.parametrize(
    ("command", "args"),
    [
        ("/opt/llama-server --models-dir /srv -dev CUDA1", ["--models-dir", "/srv", "-dev", "CUDA0"]),
        (f"{LLAMA} -dev Vulkan0", ["-m", "/srv/m.gguf", "-dev", "Vulkan0"]),
        ("docker run -p 9:8000 vllm/vllm-openai /in/the/image", ["/in/the/image", "--port", "9"]),
        ("docker run -p 11434:11434 ollama/ollama", ["serve"]),
    ],
)
def test_what_hostctl_would_start_wrongly_keeps_its_own_arguments(command, args):
    _, draft = drafted(command)
    draft.service["gpus"] = []
    assert (draft.runtime["engine"], draft.service["args"], draft_problems(draft, None)) == ("command", args, [])


def test_a_units_user_folder_and_directives_are_kept_and_the_rest_is_named():
    lines = "User=llm\nWorkingDirectory=/srv\nNice=5\nType=notify\nExecStartPre=/bin/a\nExecStartPre=/bin/b"
    _, draft = drafted(f"[Service]\n{lines}\nExecStart={LLAMA}\n")

    assert draft.service["user"] == "llm"
    assert draft.service["unit"] == {
        "Service": {"Nice": 5, "ExecStartPre": ["/bin/a", "/bin/b"], "WorkingDirectory": "/srv"}
    }
    assert any("Type=notify" in warning for warning in draft.warnings)


def test_a_key_file_that_cannot_be_read_does_not_leave_the_service_open():
    assert drafted(f"{LLAMA} --api-key-file /etc/keys")[1].service["api_key"] == VaultReference("vault_m_api_key")


SECRET = "s3cret-v4lue"


@pytest.mark.parametrize(
    "source",
    [
        f"{LLAMA} --api-key {SECRET}",
        f"{LLAMA} --api-key={SECRET} --api-key {SECRET}2",
        f"/opt/llama-server --models-dir /srv --api-key {SECRET}",
        f"python -m sglang.launch_server --model-path org/m --admin-api-key {SECRET}",
        f"HF_TOKEN={SECRET} vllm serve org/m",
        f"HTTPS_PROXY=http://me:{SECRET}@proxy vllm serve org/m",
        f"vllm serve org/m --api-key $(echo {SECRET} | rev)",
        f"docker run -e MY_PASSWORD={SECRET} --label API_KEY={SECRET} vllm/vllm-openai org/m",
        f"services: {{a: {{image: vllm/vllm-openai, command: org/m --api-key {SECRET}}}}}",
        f"[Service]\nEnvironment='OPTS=--api-key {SECRET}'\nExecStart={LLAMA} $OPTS",
        f"[Service]\nExecStartPost=/bin/curl -H 'Authorization: Bearer {SECRET}' x\nExecStart={LLAMA}",
        f"vllm serve org/m \\ --api-key \\ {SECRET}",
    ],
)
def test_no_secret_is_printed(source):
    imported = import_.build_entries(read(source), None, None)
    printed = import_.as_yaml(imported, None) + json.dumps([report.public_json(*each) for each in imported.drafts])

    assert SECRET not in printed
    assert "********" in printed


def test_a_revision_goes_with_the_model():
    draft = drafted("vllm serve org/m --revision abc --max-model-len 9")[1]
    assert (draft.model, draft.service["args"]) == ({"hf": "org/m", "revision": "abc"}, {"max-model-len": 9})


def test_a_key_file_is_read(tmp_path):
    (tmp_path / "keys").write_text(f"# for the laptop\n{SECRET}\n")
    imported = import_.build_entries(read(f"{LLAMA} --api-key-file {tmp_path}/keys"), None, None)
    assert [reference.value for reference in imported.references] == [SECRET]
