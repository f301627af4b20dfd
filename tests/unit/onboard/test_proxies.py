"""llama-swap's configurations and the router's presets."""

import json
import random

import pytest

from hostctl.errors import HostctlError, InvalidInput
from hostctl.inventory.reading.load import load_fleet, load_fleet_with_secrets
from hostctl.inventory.reading.options import InventoryOptions
from hostctl.onboard import import_
from hostctl.onboard.parsers import report
from hostctl.onboard.parsers.imported import ImportContext
from hostctl.onboard.parsers.proxies import import_running
from tests.unit.onboard.reading import read
from tests.unit.onboard.test_commands import OWN, box, hostctl, project  # noqa: F401

SWAP = """\
startPort: 9000
globalTTL: 90
healthCheckTimeout: 1200
logLevel: debug
apiKeys: [first-secret-key, "${env.SECOND}"]
macros:
  ctx: 4096
  server: |
    /opt/llama-server --host 0.0.0.0 --port ${PORT}
    # A remark in a macro.
    -ngl 99 --jinja -fa on -c ${ctx}
models:
  org/Coder 7B:
    macros: {ctx: 8192}
    cmd: |
      # It doesn't mind ${this}.
      ${server} \\
        -m ${env.HOME}/coder.gguf --chat-template-kwargs '{"a": "b c"}'
    aliases: [gpt-4o]
    ttl: 0
    filters: {stripParams: temperature}
  chat:
    cmd: ${server} -m /srv/${MODEL_ID}.gguf
    env: [GGML_X=1]
  embed:
    cmd: /opt/llama-server --port 7000 -m /srv/embed.gguf --embeddings
    proxy: http://127.0.0.1:7000
    ttl: 0
  boxed:
    cmd: docker run --name ${MODEL_ID} --gpus all -p ${PORT}:8000 vllm/vllm-openai org/m
    cmdStop: docker stop ${MODEL_ID}
    useModelName: org/m
  speech:
    cmd: /opt/speak --listen ${PORT}
    checkEndpoint: /ready
groups:
  always: {persistent: true, swap: false, exclusive: false, members: [embed]}
hooks: {on_startup: {preload: [gpt-4o]}}
"""
PRESET = """\
version = 1
; For all.
[*]
ngl = 99
c = 4096
mmap = false
jinja = true

[chat]   # The usual one.
model = /srv/chat.gguf ; remark
LLAMA_ARG_CTX_SIZE = 8192
no-mmap = false
mlock = 0
flash-attn = true
alias = default, gpt-4o
load-on-startup = true

[org/small:Q8_0]
sleep-idle-seconds = 120

[nothing]
temp = 0.1
"""


def imported(text):
    entries = import_.build_entries(read(text, environ={"SECOND": "second-secret-key"}), None, None)
    return entries, {draft.name: report.public_json(service, draft) for service, draft in entries.drafts}


def test_macros_are_filled_in_and_ports_counted_in_the_order_of_the_names():
    entries, services = imported(SWAP)

    ports = {name: service["port"] for name, service in services.items()}
    assert ports == {"boxed": 9000, "chat": 9001, "embed": 7000, "org-coder-7b": 9002, "speech": 9003}
    assert services["org-coder-7b"]["engine_args"] == [
        *("--host", "0.0.0.0", "--port", "9002", "-ngl", "99", "--jinja", "-fa", "on", "-c", "8192"),
        *("-m", "/home/me/coder.gguf", "--chat-template-kwargs", '{"a": "b c"}'),
    ]
    assert (services["chat"]["model"], services["chat"]["env"]) == ("/srv/chat.gguf", {"GGML_X": "1"})
    assert any("not carried over: filters" in warning for warning in services["org-coder-7b"]["warnings"])
    assert "secret-key" not in import_.as_yaml(entries, None) + json.dumps(services)


def test_the_models_are_written_once_as_services_behind_a_gateway(box, project, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SECOND", "second-secret-key")
    password = str(project.write("password", "open sesame"))
    for _ in range(2):
        hostctl("--vault-id", password, "import", "-", "--write", "--host", "box", stdin=SWAP)

    host = load_fleet_with_secrets(InventoryOptions(vault_ids=(password,))).hosts["box"]
    coder, chat, embed, boxed, speech = host.services.values()
    assert (host.gateway.port, host.gateway.listen) == (8080, "0.0.0.0")
    assert [key.reveal() for key in host.gateway.api_keys.values()] == ["first-secret-key", "second-secret-key"]
    assert [each.on_demand for each in (coder, chat, embed, boxed, speech)] == [True, True, False, True, True]
    assert (coder.extends, coder.aliases, coder.env) == ("chat", ("org/Coder 7B", "gpt-4o"), {})
    assert coder.args == chat.args | {"c": 8192, "chat-template-kwargs": '{"a": "b c"}'}
    assert (coder.idle_timeout, chat.idle_timeout, chat.start_timeout) == (float("inf"), 90, 1200)
    assert (chat.enabled, chat.listen, chat.port_is_picked, embed.port) == (True, "127.0.0.1", True, 7000)
    assert (boxed.runtime.image, boxed.model.hf, boxed.listen) == ("vllm/vllm-openai", "org/m", "127.0.0.1")
    assert (speech.port, speech.health, list(speech.args)) == (9003, "/ready", ["--listen", "9003"])


def test_the_gateway_takes_the_address_of_the_listed_proxy_which_is_disabled(box):  # noqa: F811
    runtime = "hostctl_runtimes_box: {swap: {engine: command, path: /opt/llama-swap}}\n"
    unit = "  swap:\n    state: enabled\n    managed: false\n    runtime: swap\n    port: 9292\n    listen: 0.0.0.0\n"
    box.write_text(f"{OWN}{runtime}hostctl_services:\n{unit}".replace("\r", ""))

    hostctl(
        "import", "-", "--write", "--host", "box", stdin="models: {a: {cmd: 'llama-server -m /a.gguf --port ${PORT}'}}"
    )

    host = load_fleet(InventoryOptions()).hosts["box"]
    assert (host.gateway.port, host.gateway.listen, host.gateway.open) == (9292, "0.0.0.0", True)
    assert {name: service.state for name, service in host.services.items()} == {"swap": "disabled", "a": "enabled"}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("models:\n  a: {cmd: /bin/ssh far run, proxy: 'http://far.example:1'}", "far.example"),
        ("models:\n  a: {cmd: 'docker start -a x', proxy: 'http://localhost:1'}", "another manager"),
        ("./bin/vllm-helper/ollama serve", "full path"),
    ],
)
def test_what_cannot_run_alike_is_not_written(box, source, cause):  # noqa: F811
    with pytest.raises(HostctlError, match=f"(?s)nothing was written.*{cause}"):
        hostctl("import", "-", "--write", "--host", "box", stdin=source)
    assert box.read_bytes() == OWN.encode()


def test_a_program_at_a_relative_path_is_the_hosts_one_runtime(box):  # noqa: F811
    hostctl("import", "-", "--write", "--host", "box", stdin="./llama.cpp/llama-server -m /srv/a.gguf")
    assert load_fleet(InventoryOptions()).service("a").runtime.name == "llama"
    assert "/path/to" not in box.read_text()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("models:\n  a: {cmd: 'x ${later}'}", r"the model a: .*\$\{later\}"),
        ("models:\n  a: {cmd: x}\n  a: {cmd: y}", "line 3 repeats"),
        ("models:\n  a: {cmd: x, ttl: 5m}", "ttl must be a whole number"),
        ("models:\n  a: {cmd: x, aliases: b}", "aliases must be a list"),
        ("[a]\nmodel = /a.gguf\nmmap = False", "line 3 .* lower case"),
        ("[a]\nModel = /a.gguf", "no key Model"),
        ("[a]\nmodel = '/a.gguf'", "quotes"),
        ("services: {a: text}", "shape of a Compose"),
        ("models:\n  - cmd: x", "shape of a llama-swap"),
        ("[a]\nmodel = /a.gguf\n--jinja", "line 3"),
    ],
)
def test_a_fault_in_the_file_is_named(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)


def test_a_made_up_name_never_takes_another_models():
    entries, _ = imported("models:\n  a/b: {cmd: '/x ${PORT}'}\n  a-b: {cmd: '/y ${PORT}'}")
    assert [(draft.name, draft.service.get("aliases")) for _, draft in entries.drafts] == [
        ("a-b-2", ["a/b"]),
        ("a-b", None),
    ]


def test_a_presets_section_beats_the_shared_one_in_any_spelling():
    entries, services = imported(PRESET)

    assert " ".join(services["chat"]["engine_args"]) == (
        "-ngl 99 --ctx-size 8192 --mmap --jinja --model /srv/chat.gguf --flash-attn true"
    )
    chat, small = (draft for _, draft in entries.drafts)
    assert (chat.service["start"], chat.service["aliases"]) == ("boot", ["default", "gpt-4o"])
    assert (small.model, small.service["idle_timeout"]) == ({"hf": "org/small", "quant": "Q8_0"}, "2 min")
    assert (small.service["aliases"], small.service["args"]["no-mmap"]) == (["org/small:Q8_0"], True)
    assert "[nothing]" in read(PRESET).warnings[0]


def test_a_running_router_gives_its_address_key_flags_and_folder():
    command = "/opt/llama-server --models-preset /p.ini --models-dir /m -c 9 --host 0.0.0.0 --port 81 --api-key k1,k2"
    folders = {"/m": ["a.gguf", "eyes", "notes.txt"], "/m/eyes": ["e.gguf", "mmproj-f16.gguf"]}
    context = ImportContext({"/p.ini": "[a]\nc = 5\ntemp = 1"}.get, list_folder=lambda path: folders.get(path, []))

    result = import_running(read(command).services[0], context)

    assert (result.proxy.listen, result.proxy.port, result.proxy.api_keys) == ("0.0.0.0", 81, ("k1", "k2"))
    assert {service.name: " ".join(service.args) for service in result.services} == {
        "a": "--model /m/a.gguf -c 9 --temp 1",
        "eyes": "--model /m/eyes/e.gguf --mmproj /m/eyes/mmproj-f16.gguf -c 9",
    }


def mutated(text, chance):
    pieces = [*"\n\t :#;'\"\\[]{}=-*&!|,$0\u00b2", "${PORT}", "${env.X}", "null", "[]", "{}", "9" * 30]
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text))
        end = text.find("\n", start) if chance.random() < 0.3 else start + chance.randint(0, 3)
        text = text[:start] + chance.choice(pieces) + text[max(start, end) :]
    return text


@pytest.mark.parametrize("text", [SWAP, PRESET], ids=["llama-swap", "preset"])
def test_a_damaged_file_gives_entries_or_an_error_and_never_a_traceback(text):
    chance = random.Random(1)
    outcomes = set()
    for _ in range(20):
        try:
            import_.as_yaml(imported(mutated(text, chance))[0], None)
            outcomes.add("entries")
        except InvalidInput:
            outcomes.add("error")
    assert outcomes == {"entries", "error"}
