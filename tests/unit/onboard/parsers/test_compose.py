import pytest

from hostctl.errors import InvalidInput
from tests.unit.onboard.reading import drafted, read, stated, warns

STACK = """\
x-gpu: &gpu
  image: vllm/vllm-openai:${TAG:-v1}
  deploy: {resources: {reservations: {devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]}}}
services:
  ui: {image: registry.example.org/open-webui/open-webui}
  llm:
    <<: *gpu
    command: >
      /models/chat --max-model-len ${LEN:-${FALLBACK:-1}} --chat-template '{{ $$x }}'
    ports: [{target: 8000, published: 8001}, 22:22]
    volumes: [./models:/models:ro]
    environment: {FAST: on, LEVEL: 1.10}
    env_file: more.env
    healthcheck: {test: [CMD, "true"]}
"""
FILES = {"/here/.env": "TAG=v2\nLEN=\nFALLBACK=4096\n", "/here/more.env": "FAST=off\nMORE='a b'\n"}


def test_anchors_variables_and_files_follow_composes_rules():
    document = stated(STACK, files=FILES)

    assert (document["image"], document["port"]) == ("vllm/vllm-openai:v2", 8001)
    assert document["engine_args"] == ["/models/chat", "--max-model-len", "4096", "--chat-template", "{{ $x }}"]
    assert document["env"] == {"FAST": "on", "MORE": "a b", "LEVEL": "1.10"}
    assert warns(document, "not carried over", "healthcheck")


def test_the_model_is_found_on_the_host_through_its_volume():
    _, draft = drafted(STACK, files=FILES)

    assert (draft.name, draft.model, draft.service["gpus"]) == ("llm", {"path": "/here/models/chat"}, ["right"])
    assert draft.service["container"]["run_args"] == ["--publish=22:22"]


def test_an_override_replaces_the_command_and_extends_inherits():
    base = "services:\n  a: {image: vllm/vllm-openai, command: org/old}\n  b: {extends: a}\n"
    services = read(base, extras=["services:\n  a: {command: [org/new]}\n"]).services
    assert [(each.name, each.args) for each in services] == [("a", ("org/new",)), ("b", ("org/new",))]


def test_an_image_that_builds_its_own_arguments_gets_none():
    found, draft = drafted("services:\n  s: {image: me/my-sglang, environment: [MODEL_ID=org/m]}\n")
    assert (found.args, draft.runtime["pass_args"], draft.model) == (None, False, {"hf": "org/m"})


BOMB = "services: {}\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "expands past"),
        ("services: &a {b: *a}", "without bound"),
        ("services: " + "[" * 200, "levels"),
        ("services:\n\ta: 1", "line 2 is not valid YAML"),
        ("services: [a]", "shape of a Compose file"),
        ("services: {a: {extends: a}}", "loops"),
    ],
    ids=["bomb", "loop", "deep", "tab", "list", "extends"],
)
def test_bad_yaml_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)


@pytest.mark.parametrize(("tag", "others"), [("", True), ("!override", False)])
def test_an_override_replaces_a_volume_by_its_target(tag, others):
    base = "services:\n  a: {image: vllm/vllm-openai, command: /m/x, volumes: [/old:/m, /c:/c], environment: [A=1]}\n"
    override = f"services:\n  a:\n    volumes: {tag} [/new:/m]\n    environment: {tag} [B=2]\n"
    found, draft = drafted(base, extras=[override])

    assert draft.model == {"path": "/new/x"}
    assert found.container.values("volume") == ["/new:/m"] + ["/c:/c"] * others
    assert ("A" in found.env) == others
